// The cards that the virtual device can be.
#pragma once

#include "base/base.h"

// X(constant, the first architecture that has it, its name in a sentence)
#define FEATURES(X) \
    X(GLOBAL_ATOMICS, 11, "atomics on global memory") \
    X(SHARED_ATOMICS, 12, "atomics on shared memory") \
    X(WARP_VOTE, 12, "warp votes") \
    X(DOUBLES, 13, "double precision") \
    X(UNIFIED_ADDRESSES, 20, "unified addressing") \
    X(CALLS, 20, "recursion, function pointers, printf and malloc") \
    X(SURFACES, 20, "surfaces") \
    X(SHUFFLES, 30, "warp shuffles") \
    X(TEXTURE_OBJECTS, 30, "texture and surface objects") \
    X(MANAGED_MEMORY, 30, "managed memory") \
    X(DYNAMIC_PARALLELISM, 35, "launches from a kernel") \
    X(MEMORY_POOLS, 50, "stream-ordered allocation") \
    X(HALF_ARITHMETIC, 53, "half-precision arithmetic") \
    X(CONCURRENT_MANAGED, 60, "host access to managed memory while kernels run") \
    X(COOPERATIVE_LAUNCH, 60, "cooperative launches") \
    X(INDEPENDENT_LANES, 70, "independent thread scheduling") \
    X(TENSOR_CORES, 70, "tensor cores") \
    X(ASYNC_COPIES, 80, "asynchronous copies to shared memory") \
    X(BFLOAT16, 80, "bfloat16") \
    X(FP8, 89, "8-bit floating point") \
    X(CLUSTERS, 90, "thread block clusters")

#define X(constant, since, name) FEATURE_##constant,
typedef enum Feature { FEATURES(X) FEATURE_COUNT } Feature;
#undef X

enum { PORTABLE_CLUSTER = 8, LARGEST_CLUSTER = 16 }; // blocks, on every card that has clusters

typedef struct Profile {
    const char *name, *card; // "sm_90", "NVIDIA H100 80GB HBM3"
    unsigned architecture;   // 90
    uint64_t memory;
    unsigned multiprocessors, clock_khz;
    unsigned threads_per_block, threads_per_multiprocessor, blocks_per_multiprocessor;
    Dim3 block_limit, grid_limit;
    unsigned shared_per_block, shared_per_block_opt_in, shared_per_multiprocessor, shared_reserved;
    unsigned registers_per_multiprocessor, parameter_bytes, constant_bytes;
    unsigned memory_clock_khz, memory_bus_bits, l2_bytes;
    unsigned double_slowdown; // the rate of float arithmetic over that of double
} Profile;

const Profile *profile_find(const char *name);                 // NULL for an unknown one
const Profile *profile_of_architecture(unsigned architecture); // or the next newer one, or the newest
size_t profile_list(const Profile **profiles);

// How many blocks one multiprocessor holds at a time; 0 if not even one fits.
unsigned profile_resident_blocks(const Profile *profile, unsigned threads, size_t shared_bytes);
unsigned profile_shared_unit(const Profile *profile); // a block's shared memory is a multiple of this
// How many clusters of that many blocks the device holds, when a multiprocessor holds `blocks_each`.
uint64_t profile_resident_clusters(const Profile *profile, unsigned blocks_each, uint64_t cluster);

// The limits that registers add. `registers` are those of one thread; 0, for a count that is not known, limits nothing.
enum { THREAD_REGISTER_LIMIT = 255 };
unsigned profile_most_threads(const Profile *profile, unsigned registers); // in one block
unsigned profile_blocks_by_registers(const Profile *profile, unsigned threads, unsigned registers);
// The most registers with which one multiprocessor holds that many blocks.
unsigned profile_register_budget(const Profile *profile, unsigned threads, unsigned blocks);

unsigned feature_architecture(Feature feature);
const char *feature_name(Feature feature);

static inline bool profile_has(const Profile *profile, Feature feature) {
    return profile->architecture >= feature_architecture(feature);
}

// The value of a CUdevice_attribute (or cudaDeviceAttr) for the device with that ordinal; false for an unknown one.
bool profile_attribute(const Profile *profile, int ordinal, int attribute, int *value);
