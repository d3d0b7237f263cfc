// Device addresses and the allocations that they name.
#pragma once

#include "model/site.h"

typedef enum AllocationKind {
    ALLOCATION_DEVICE,
    ALLOCATION_MANAGED,    // the host may use `address` too
    ALLOCATION_PINNED,     // likewise
    ALLOCATION_REGISTERED, // the program's own memory: `address` and `data` are the host's pointer; no PAGES_SLACK
    ALLOCATION_ARRAY,      // reached only through textures, surfaces and copies
    ALLOCATION_VARIABLE,   // a module's __device__ variable
    ALLOCATION_CONSTANT,   // a module's __constant__ variable
    ALLOCATION_HEAP,       // from malloc in a kernel
    ALLOCATION_INTERNAL,   // ours, such as a cooperative launch's workspace; never a leak
} AllocationKind;

// A record outlives its memory, so that a stale pointer can be explained, and stays readable for good: it is reused
// only long after the free.
typedef struct Allocation {
    uint64_t address, size;
    uint8_t *data;                   // where the bytes are, followed by PAGES_SLACK readable ones; NULL once freed
    struct Definedness *definedness; // belongs to check/uninit/defined.h; NULL stands for wholly defined, for good
    struct RaceShadow *races;        // belongs to check/race.h
    struct Memory *memory;           // belongs to the driver; NULL unless an API call made it
    // These three belong to the driver's guard of the host's view.
    uint8_t host_protection;
    bool host_watched;
    uint32_t host_suspensions;
    AllocationKind kind; // a snapshot keeps everything from here on
    bool freed, read_only;
    bool has_pool; // some of it is carved up, as model/piece.h knows
    int device;
    uint32_t closed_to;        // bit n is set if kernels on device n have no access to it, for want of peer access
    uint64_t serial;           // never reused
    uint64_t pitch, row_bytes; // of a pitched allocation, else 0
    const char *name;          // a variable's; it lasts as long as the process
    const char *allocated_by, *freed_by; // "cudaMalloc"
    HostStack allocated_at, freed_at;
    uint64_t out_pointer;            // where the allocating call stored the address
    Site allocated_site, freed_site; // for ALLOCATION_HEAP
} Allocation;

// Generic addresses of the other state spaces. Each window is WINDOW_SIZE long, aligned to that, and holds no
// allocation.
typedef enum Window { WINDOW_SHARED, WINDOW_LOCAL, WINDOW_PARAM, WINDOW_CODE, WINDOW_COUNT } Window;
#define WINDOW_SIZE ((uint64_t)1 << 36)
uint64_t window_base(Window window); // the windows follow one another; 0 if the addresses could not be reserved

// Makes a zero-filled allocation from the fields that `wanted` has set, aligned to at least 512 bytes.
// Gives NULL when memory or addresses run out. Thread-safe, like the rest.
// With `address` set it is made there, unless a live allocation is in the way. With `data` set those bytes are its
// own, and stay the caller's to release.
Allocation *allocation_create(const Allocation *wanted);

// Records memory that is not ours, with `address` and `data` as they are given: registered host memory, a mapped
// range, or a real GPU's (whose `data` is NULL). Gives NULL if it overlaps a live allocation.
Allocation *allocation_adopt(const Allocation *wanted);

// Moves the bytes to `data`, which stays the caller's to release. No work may be using the allocation.
void allocation_move(Allocation *allocation, uint8_t *data);

// Gives the memory back and marks the record freed. The caller has set freed_by and released the shadows.
void allocation_free(Allocation *allocation);

// The allocation, live or freed, that holds the address, or that ends or starts close to it. The caller tests the
// bounds. Takes no lock and a few loads: kernels call it for every access.
Allocation *allocation_at(uint64_t address);

// The live allocation that holds the address, or NULL.
static inline Allocation *allocation_holding(uint64_t address) {
    Allocation *allocation = allocation_at(address);
    return allocation && !allocation->freed && address - allocation->address < allocation->size ? allocation : NULL;
}

// The first live adopted allocation that overlaps the range, or NULL.
Allocation *allocation_adopted_within(uint64_t address, uint64_t size);

// Whether the address lies among those that we hand out, in use or not.
bool allocation_space_holds(uint64_t address);

// Whether the host reaches it at `address`.
static inline bool allocation_on_host(const Allocation *allocation) {
    return allocation->kind == ALLOCATION_MANAGED || allocation->kind == ALLOCATION_PINNED ||
           allocation->kind == ALLOCATION_REGISTERED;
}

// Whether the host's view of it is apart from `data`, and so can be protected.
bool allocation_is_mirrored(const Allocation *allocation);

// Whether the host or another process might write some live allocation with no call to us.
bool allocation_any_exposed(void);

// For a page of a mirrored allocation: how many bytes from it on the host has read or written, in whole pages and up
// to some limit. Gives UINT64_MAX if that cannot be told.
uint64_t allocation_host_touched(uint64_t address);

// Visits each of these pages that it has read or written, or may have.
void allocation_each_host_touched(uint64_t address, uint64_t pages, void (*visit)(void *context, uint64_t page),
                                  void *context);
// From now on, the page counts as untouched. It keeps its contents.
void allocation_forget_host_touch(uint64_t page);

// Stores the oldest live allocations that the host reaches, and gives how many there are in all.
size_t allocation_list_on_host(Allocation **list, size_t most);

// For explaining a bad address, slowly: the allocation that it most likely strayed from, or NULL.
Allocation *allocation_nearest(uint64_t address);

// Visits the live allocations, oldest first. The visitor may create and free.
void allocation_each(void (*visit)(Allocation *allocation, void *context), void *context);

// The user's name for it, such as "d_out", or NULL.
const char *allocation_name(const Allocation *allocation);

// "device allocation", "__constant__ variable"
const char *allocation_kind_name(AllocationKind kind);

// A copy to word a finding from later. It leaves out the contents and shadows, which other threads may be changing.
Allocation allocation_snapshot(const Allocation *allocation);

// Appends "'d_out'", or failing a name, "a 4000-byte device allocation".
void allocation_describe(Text *text, const Allocation *allocation);

// Adds where it was freed, if it was, and where it was allocated.
void finding_at_allocation(Finding *finding, const Allocation *allocation);
