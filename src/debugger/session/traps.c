#include "debugger/session/traps.h"

#include "base/array.h"
#include "base/map.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct HostTrap {
    uint64_t address;
    unsigned owners;
    uint8_t original;
} HostTrap;

static pid_t traced;
static int memory = -1;
static ARRAY(HostTrap) traps;
static WatchRegister watches[WATCH_REGISTERS];
static unsigned watch_count;

static int open_about(pid_t process, const char *name, int flags) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, name);
    return open(path, flags | O_CLOEXEC);
}

bool traps_reset(pid_t process) {
    if (memory >= 0) close(memory);
    ARRAY_FREE(&traps);
    watches_clear();
    traced = process;
    memory = process ? open_about(process, "mem", O_RDWR) : -1;
    return memory >= 0;
}

static bool poke(int file, uint64_t address, uint8_t byte) { return pwrite(file, &byte, 1, (off_t)address) == 1; }

size_t host_read(uint64_t address, void *bytes, size_t size) {
    ssize_t done = pread(memory, bytes, size, (off_t)address);
    if (done <= 0) return 0;
    ARRAY_EACH (trap, &traps)
        if (trap->address - address < (size_t)done) ((uint8_t *)bytes)[trap->address - address] = trap->original;
    return done;
}

size_t host_write(uint64_t address, const void *bytes, size_t size) {
    ssize_t done = pwrite(memory, bytes, size, (off_t)address);
    if (done <= 0) return 0;
    ARRAY_EACH (trap, &traps) {
        if (trap->address - address >= (size_t)done) continue;
        trap->original = ((const uint8_t *)bytes)[trap->address - address];
        poke(memory, trap->address, TRAP_INSTRUCTION);
    }
    return done;
}

bool host_has_touched(uint64_t address) {
    enum { FIRST_PRESENCE_BIT = 62 }; // swapped out, and then present
    uint64_t entry;
    int file = open_about(traced, "pagemap", O_RDONLY);
    bool is_read = pread(file, &entry, sizeof entry, (off_t)(address / getpagesize() * sizeof entry)) == sizeof entry;
    if (file >= 0) close(file);
    return !is_read || entry >> FIRST_PRESENCE_BIT;
}

static HostTrap *find_trap(uint64_t address) {
    ARRAY_EACH (trap, &traps)
        if (trap->address == address) return trap;
    return NULL;
}

unsigned trap_owners(uint64_t address) {
    const HostTrap *trap = find_trap(address);
    return trap ? trap->owners : 0;
}

// A library may have been unloaded and another mapped since a breakpoint was set, so memory has the last word.
bool trap_insert(uint64_t address, TrapOwner owner) {
    uint8_t present;
    if (pread(memory, &present, 1, (off_t)address) != 1) return false;
    if (!find_trap(address) && !ARRAY_PUSH(&traps, (HostTrap){address, 0, present})) return false;
    HostTrap *trap = find_trap(address);
    trap->owners |= owner;
    if (present != TRAP_INSTRUCTION) trap->original = present;
    if (poke(memory, address, TRAP_INSTRUCTION)) return true;
    trap_remove(address, owner);
    return false;
}

void trap_remove(uint64_t address, TrapOwner owner) {
    HostTrap *trap = find_trap(address);
    if (!trap || (trap->owners &= ~owner)) return;
    poke(memory, address, trap->original);
    *trap = traps.items[--traps.count];
}

void traps_lift_from(pid_t process) {
    int file = traps.count ? open_about(process, "mem", O_RDWR) : -1;
    ARRAY_EACH (trap, &traps) poke(file, trap->address, trap->original);
    if (file >= 0) close(file);
}

void traps_restore(void) {
    ARRAY_EACH (trap, &traps) poke(memory, trap->address, TRAP_INSTRUCTION);
}

bool trap_step_over(pid_t thread, int *status) {
    const HostTrap *trap = find_trap(traced_pc(thread));
    if (!trap) return true;
    poke(memory, trap->address, trap->original);
    *status = W_EXITCODE(0, SIGKILL);
    if (!ptrace(PTRACE_SINGLESTEP, thread, NULL, NULL)) TEMP_FAILURE_RETRY(waitpid(thread, status, __WALL));
    poke(memory, trap->address, TRAP_INSTRUCTION);
    return *status == W_STOPCODE(SIGTRAP);
}

void watches_clear(void) {
    watch_count = 0;
    memset(watches, 0, sizeof watches);
}

bool watches_add(uint64_t address, uint64_t size, bool sees_reads) {
    unsigned count = watch_count;
    for (unsigned piece; size; address += piece, size -= piece) {
        if (count == WATCH_REGISTERS) return false;
        for (piece = WATCH_REGISTER_BYTES; address % piece || piece > size;) piece /= 2;
        watches[count++] = (WatchRegister){address, piece, sees_reads};
    }
    watch_count = count;
    return true;
}

void watches_apply(pid_t thread, uint64_t *applied) {
    uint64_t digest = 0;
    for (const WatchRegister *watch = watches; watch < watches + watch_count; watch++)
        digest = hash_mix(hash_mix(digest, watch->address), watch->size * 2 + watch->sees_reads);
    if (digest != *applied) traced_watch(thread, watches, watch_count);
    *applied = digest;
}

bool watches_take_hit(pid_t thread, uint64_t *address) {
    unsigned hits = watch_count ? traced_take_watch_hits(thread) & ((1u << watch_count) - 1) : 0;
    if (hits) *address = watches[__builtin_ctz(hits)].address;
    return hits;
}
