#include "base/spare_stack.h"

#include "host/x86_64/call_on_stack.h"

#include <signal.h>
#include <sys/mman.h>

// From the bottom, the mapping holds a guard, a stack for signal handlers, and the spare stack.
enum { MIN_ROOM = 1 << 20, SPARE_BYTES = 8 << 20, GUARD_BYTES = 64 << 10, SIGNAL_BYTES = 256 << 10 };

static _Thread_local struct {
    uint64_t safe_start, safe_size; // the part of the thread's own stack that has enough below it
    uint8_t *spare;
    bool is_measured;
    volatile bool spare_is_in_use;
} stacks;

static pthread_key_t spare_key;
static bool has_key;

// A small stack has no room for the signals by which the host's accesses are checked either.
static void lend_signal_stack(uint8_t *spare) {
    stack_t present;
    if (!sigaltstack(NULL, &present) && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare + GUARD_BYTES, .ss_size = SIGNAL_BYTES}, NULL);
}

static void drop_spare(void *spare) {
    stack_t present;
    if (!sigaltstack(NULL, &present) && present.ss_sp == (uint8_t *)spare + GUARD_BYTES)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    munmap(spare, SPARE_BYTES);
    stacks.spare = NULL;
    stacks.spare_is_in_use = false;
}

__attribute__((constructor)) static void create_key(void) { has_key = !pthread_key_create(&spare_key, drop_spare); }

static void measure(void) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    stacks.is_measured = true;
    if (pthread_getattr_np(pthread_self(), &attributes)) return;
    if (!pthread_attr_getstack(&attributes, &lowest, &size) && size > MIN_ROOM) {
        stacks.safe_start = (uintptr_t)lowest + MIN_ROOM;
        stacks.safe_size = size - MIN_ROOM;
    }
    pthread_attr_destroy(&attributes);
}

static bool have_spare(void) {
    if (stacks.spare || !has_key) return stacks.spare;
    void *spare =
        mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (spare == MAP_FAILED) return false;
    if (mprotect(spare, GUARD_BYTES, PROT_NONE) || pthread_setspecific(spare_key, spare)) {
        munmap(spare, SPARE_BYTES);
        return false;
    }
    stacks.spare = spare;
    lend_signal_stack(spare);
    return true;
}

static bool has_room(void) { return (uintptr_t)__builtin_frame_address(0) - stacks.safe_start < stacks.safe_size; }

static NOINLINE void call_on_spare(void (*body)(void *), void *argument) {
    stacks.spare_is_in_use = true;
    call_on_stack(argument, body, stacks.spare + SPARE_BYTES);
    stacks.spare_is_in_use = false;
}

void call_with_stack_room(void (*body)(void *), void *argument) {
    if (UNLIKELY(!stacks.is_measured)) measure();
    if (LIKELY(has_room()) || stacks.spare_is_in_use || !have_spare())
        body(argument);
    else
        call_on_spare(body, argument);
}

bool thread_create_with_stack_room(pthread_t *thread, void *(*body)(void *)) {
    pthread_attr_t attributes;
    size_t size;
    if (pthread_attr_init(&attributes)) return false;
    bool is_created = !pthread_attr_getstacksize(&attributes, &size) &&
                      !pthread_attr_setstacksize(&attributes, max_u64(size, SPARE_BYTES)) &&
                      !pthread_create(thread, &attributes, body, NULL);
    pthread_attr_destroy(&attributes);
    return is_created;
}

static bool is_on_spare(uint64_t address) { return stacks.spare && address - (uintptr_t)stacks.spare < SPARE_BYTES; }

bool stack_holds_below(uint64_t address, uint64_t outer_sp) {
    uint64_t here = (uintptr_t)__builtin_frame_address(0);
    return is_on_spare(here) && !is_on_spare(outer_sp) ? is_on_spare(address) : here <= address && address < outer_sp;
}
