#include "gpu/interpose/sample/mirror.h"

#include "base/pages.h"
#include "base/spare_stack.h"
#include "check/arithmetic/host_reads.h"
#include "check/race.h"
#include "check/uninit/defined.h"
#include "finding/signals.h"
#include "gpu/interpose/context_state.h"
#include "gpu/interpose/sample/poison.h"
#include "gpu/interpose/tensor_maps.h"
#include "gpu/monitor/pool_blocks.h"
#include "model/sandbox.h"

#include <sys/mman.h>

// A chunk's bytes and its shadow are whole pages. Each chunk may cost two of the process's 65,000 mappings for each.
enum { CHUNK = 64 << 10, MAX_CHUNKS_UNLIMITED = 1024 };
enum { LOWEST_POINTER_BITS = 32 };

pthread_mutex_t mirror_lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges mirrors;
static _Thread_local MirrorView *view;

static Allocation *find(uint64_t address);

// What serves the engine must itself see the originals: it calls the driver, and takes the locks of their records.
void mirrors_show(bool to_engine) {
    static Sandbox sandbox = {.find = find};
    if (to_engine)
        sandbox_enter(&sandbox);
    else
        sandbox_leave();
}

bool mirror_original(uint64_t address, Allocation *found) {
    if (!(address >> LOWEST_POINTER_BITS)) return false;
    if (pool_blocks_record(address, found)) return true;
    const Allocation *allocation = allocation_adopted_within(address, 1);
    if (allocation) *found = allocation_snapshot(allocation);
    return allocation && !pool_blocks_find(address, &(Bounds){0});
}

void mirror_drop(Mirror *mirror) {
    ranges_remove(&mirrors, &mirror->range);
    race_release(&mirror->allocation);
    ARRAY_FREE(&mirror->taints);
    free(mirror);
}

void mirrors_drop_within(Range within) {
    for (Mirror *mirror; (mirror = (Mirror *)ranges_first_within(&mirrors, within));) {
        within.low = mirror->range.high;
        if (!mirror->is_variable && !mirror->is_fetched) mirror_drop(mirror);
    }
}

static Mirror *add(const Allocation *original) {
    static uint64_t last_serial = UINT64_MAX / 2; // apart from the model's
    Range range = {original->address, original->address + original->size};
    mirrors_drop_within(range);
    Mirror *mirror = malloc(sizeof *mirror);
    if (mirror) *mirror = (Mirror){range, *original, original->serial};
    if (!mirror || !ranges_add(&mirrors, &mirror->range)) {
        free(mirror);
        return NULL;
    }
    mirror->allocation.serial = ++last_serial;
    mirror->allocation.has_pool = false;
    mirror->allocation.data = NULL;
    return mirror;
}

Mirror *mirror_add_variable(const Allocation *variable) {
    Mirror *mirror = add(variable);
    if (mirror) mirror->is_variable = true;
    return mirror;
}

Mirror *mirror_at(uint64_t address, bool creates) {
    Mirror *mirror = (Mirror *)ranges_search(&mirrors, address).holder;
    if (mirror ? mirror->is_variable || mirror->is_fetched : !creates) return mirror;
    Allocation original;
    if (!mirror_original(address, &original)) return NULL;
    if (mirror && mirror->identity == original.serial) return mirror;
    return creates ? add(&original) : NULL;
}

bool mirror_read(const Allocation *allocation, uint64_t offset, void *to, size_t size) {
    uint64_t address = allocation->address + offset;
    if (allocation_on_host(allocation) && allocation->kind != ALLOCATION_MANAGED)
        return user_read(to, (const void *)(uintptr_t)address, size);
    const ContextState *state = context_state_current(true);
    CUstreamCaptureMode mode = relax_capture();
    bool is_read = state && !driver.cuMemcpyDtoHAsync(to, address, size, state->stream) &&
                   !driver.cuStreamSynchronize(state->stream);
    restore_capture(mode);
    return is_read;
}

// ---- Fetching on demand

static bool is_paged(const Mirror *mirror) { return mirror->allocation.size > mirror->chunk_size; }

static Range bytes_of_chunk(const Mirror *mirror, uint64_t chunk) {
    return (Range){chunk * mirror->chunk_size, min_u64((chunk + 1) * mirror->chunk_size, mirror->allocation.size)};
}

static uint64_t chunk_count(const Mirror *mirror) { return (mirror->allocation.size - 1) / mirror->chunk_size + 1; }

static bool protect(const Mirror *mirror, Range bytes, int protection) {
    const Definedness *shadow = mirror->allocation.definedness;
    uint64_t slack = bytes.high == mirror->allocation.size ? PAGES_SLACK : 0, size = bytes.high - bytes.low;
    return !mprotect(mirror->allocation.data + bytes.low, size + slack, protection) &&
           (!shadow || !mprotect(shadow->words + bytes.low / WORD_BYTES,
                                 round_up(size, WORD_BYTES) / WORD_BYTES + slack, protection));
}

static void find_nan(Mirror *mirror, Range bytes) {
    const Allocation *copy = &mirror->allocation;
    for (uint64_t at = bytes.low; mirror->first_nan == NO_NAN && at + WORD_BYTES <= bytes.high; at += WORD_BYTES)
        if (word_is_made_nan(*(const uint32_t *)(copy->data + at)) &&
            definedness_test(copy->definedness, at, WORD_BYTES))
            mirror->first_nan = at;
}

static void fetch(Mirror *mirror, uint64_t chunk) {
    const Allocation *copy = &mirror->allocation;
    Range bytes = bytes_of_chunk(mirror, chunk);
    uint64_t size = bytes.high - bytes.low;
    view->has_failed |= size > view->room || (is_paged(mirror) && !protect(mirror, bytes, PROT_READ | PROT_WRITE)) ||
                        !mirror_read(copy, bytes.low, copy->data + bytes.low, size);
    if (view->has_failed) {
        if (is_paged(mirror)) protect(mirror, (Range){0, copy->size}, PROT_READ | PROT_WRITE);
        return;
    }
    view->room -= size;
    mirror->is_fetched[chunk] = true;
    tensor_maps_translate(copy->data + bytes.low, size);
    if (!copy->definedness || copy->definedness->whole) return;
    poison_find(copy, bytes, view->for_byte_loads);
    taints_restore(&mirror->taints, copy, bytes);
    find_nan(mirror, bytes);
}

static bool fetch_at_fault(const HostFault *fault) {
    if (!view) return false;
    ARRAY_EACH (each, &view->opened) {
        const Allocation *copy = &(*each)->allocation;
        uint64_t offset = fault->address - (uintptr_t)copy->data;
        if (offset >= copy->size + PAGES_SLACK) {
            uint64_t word = copy->definedness ? fault->address - (uintptr_t)copy->definedness->words : UINT64_MAX;
            if (word >= copy->size / WORD_BYTES + 1 + PAGES_SLACK) continue;
            offset = word * WORD_BYTES;
        }
        uint64_t chunk = min_u64(offset, copy->size - 1) / (*each)->chunk_size;
        if ((*each)->is_fetched[chunk]) return false;
        bool was_shown = sandbox_holds_caller();
        mirrors_show(false);
        fetch(*each, chunk);
        mirrors_show(was_shown);
        return true;
    }
    return false;
}

static void close_mirror(Mirror *mirror) {
    Allocation *copy = &mirror->allocation;
    defined_release(copy);
    pages_free(copy->data, copy->size);
    free(mirror->is_fetched);
    mirror->is_fetched = copy->data = NULL;
    if (!mirror->identity && !mirror->is_variable) mirror_drop(mirror);
}

// Only what is mapped by itself can be protected, so what has a smaller shadow is one chunk.
static uint64_t chunk_size_for(uint64_t size) {
    if (!pages_are_mapped(size / WORD_BYTES)) return size;
    return view->room > size && size / CHUNK > MAX_CHUNKS_UNLIMITED * 2 ? round_up(size / MAX_CHUNKS_UNLIMITED, CHUNK)
                                                                        : CHUNK;
}

static bool open_mirror(Mirror *mirror) {
    Allocation *copy = &mirror->allocation;
    mirror->first_nan = NO_NAN;
    mirror->chunk_size = chunk_size_for(copy->size);
    mirror->is_fetched = calloc(chunk_count(mirror), 1);
    copy->data = pages_alloc(copy->size);
    defined_begin(copy);
    if (copy->definedness) *copy->definedness = (Definedness){copy->definedness->words, .size = copy->size};
    if (!mirror->is_fetched || !copy->data ||
        (is_paged(mirror) && !protect(mirror, (Range){0, copy->size}, PROT_NONE)) ||
        !ARRAY_PUSH(&view->opened, mirror)) {
        view->has_failed = true;
        close_mirror(mirror);
        return false;
    }
    if (is_paged(mirror)) return true;
    fetch(mirror, 0);
    defined_settle(copy);
    return true;
}

// Mapped and imported memory, and the variables of other modules.
static Mirror *add_foreign(uint64_t address) {
    Allocation found = {0};
    bool may_be =
        address >> LOWEST_POINTER_BITS && !gpu_memory_owner(address) && !pool_blocks_find(address, &(Bounds){0});
    return may_be && !driver.cuMemGetAddressRange((CUdeviceptr *)&found.address, &found.size, address) ? add(&found)
                                                                                                       : NULL;
}

static Allocation *find(uint64_t address) {
    mirrors_show(false);
    Mirror *mirror = mirror_at(address, true) ?: add_foreign(address);
    bool is_open = mirror && (mirror->is_fetched || open_mirror(mirror));
    mirrors_show(true);
    return is_open ? &mirror->allocation : NULL;
}

void mirror_each_chunk(Mirror *mirror, void (*visit)(Mirror *mirror, Range bytes, void *context), void *context) {
    for (uint64_t chunk = 0; chunk < chunk_count(mirror); chunk++)
        if (mirror->is_fetched[chunk]) visit(mirror, bytes_of_chunk(mirror, chunk), context);
}

static struct MirrorRun {
    MirrorView *view;
    void (*body)(void *argument);
    void *argument;
    CUcontext context;
} present;

static void *run_body(UNUSED void *unused) {
    const struct MirrorRun *run = &present;
    view = run->view;
    view->has_failed = driver.cuCtxPushCurrent(run->context);
    if (view->has_failed) return NULL;
    relax_capture(); // for good, as the thread is ours; one of the program's may begin a capture
    run->body(run->argument);
    ARRAY_EACH (mirror, &view->opened) close_mirror(*mirror);
    ARRAY_FREE(&view->opened);
    driver.cuCtxPopCurrent(&(CUcontext){0});
    return NULL;
}

// The program's thread may have a small stack for signals, and the handler calls the driver.
bool mirrors_run(MirrorView *to_open, void (*body)(void *argument), void *argument) {
    present = (struct MirrorRun){to_open, body, argument};
    if (driver.cuCtxGetCurrent(&present.context) || !present.context) return false;
    host_faults_hook(fetch_at_fault);
    host_faults_arm();
    pthread_t thread;
    sigset_t mask = signals_hold();
    bool is_started = thread_create_with_stack_room(&thread, run_body);
    signals_release(&mask);
    return is_started && !pthread_join(thread, NULL);
}
