#include "model/profile.h"

#include <string.h>

enum { KB = 1024 };

// X(architecture, card, memory MB, multiprocessors, MHz, memory MHz, bus bits, L2 KB, double slowdown,
//   and for one multiprocessor: threads, blocks, registers K, shared KB, a block's most shared KB)
// Where no card is named, the limits of a multiprocessor are the toolkit's, and the sizes before them are nominal.
// clang-format off
#define CARDS(X) \
    X( 10, "GeForce 8800 GTX",             768,  16, 1350,   900,  384,      0,  0,  768,  8,   8,  16,  16) \
    X( 11, "GeForce 9800 GT",              512,  14, 1500,   900,  256,      0,  0,  768,  8,   8,  16,  16) \
    X( 12, "GeForce GT 240",              1024,  12, 1340,  1700,  128,      0,  0, 1024,  8,  16,  16,  16) \
    X( 13, "Tesla C1060",                 4096,  30, 1296,   800,  512,      0,  8, 1024,  8,  16,  16,  16) \
    X( 20, "Tesla C2070",                 5376,  14, 1147,  1494,  384,    768,  2, 1536,  8,  32,  48,  48) \
    X( 21, "GeForce GTX 560 Ti",          1024,   8, 1645,  2004,  256,    512, 12, 1536,  8,  32,  48,  48) \
    X( 30, "GeForce GTX 680",             2048,   8, 1058,  3004,  256,    512, 24, 2048, 16,  64,  48,  48) \
    X( 32, "NVIDIA Tegra K1",             2048,   1,  852,   924,   64,    128, 24, 2048, 16,  64,  48,  48) \
    X( 35, "Tesla K40c",                 11441,  15,  745,  3004,  384,   1536,  3, 2048, 16,  64,  48,  48) \
    X( 37, "Tesla K80",                  11441,  13,  824,  2505,  384,   1536,  3, 2048, 16, 128, 112,  48) \
    X( 50, "GeForce GTX 750 Ti",          2048,   5, 1085,  2700,  128,   2048, 32, 2048, 32,  64,  64,  48) \
    X( 52, "GeForce GTX 980",             4096,  16, 1216,  3505,  256,   2048, 32, 2048, 32,  64,  96,  48) \
    X( 53, "NVIDIA Tegra X1",             4096,   2,  998,  1600,   64,    256, 32, 2048, 32,  64,  64,  48) \
    X( 60, "Tesla P100-PCIE-16GB",       16276,  56, 1329,   715, 4096,   4096,  2, 2048, 32,  64,  64,  48) \
    X( 61, "GeForce GTX 1080",            8192,  20, 1733,  5005,  256,   2048, 32, 2048, 32,  64,  96,  48) \
    X( 62, "NVIDIA Tegra X2",             8192,   2, 1300,  1866,  128,    512, 32, 2048, 32,  64,  64,  48) \
    X( 70, "Tesla V100-SXM2-16GB",       16160,  80, 1530,   877, 4096,   6144,  2, 2048, 32,  64,  96,  96) \
    X( 72, "Xavier",                     16384,   8, 1377,  2133,  256,    512, 32, 2048, 32,  64,  96,  96) \
    X( 75, "Tesla T4",                   15110,  40, 1590,  5001,  256,   4096, 32, 1024, 16,  64,  64,  64) \
    X( 80, "NVIDIA A100-SXM4-80GB",      81050, 108, 1410,  1593, 5120,  40960,  2, 2048, 32,  64, 164, 163) \
    X( 86, "NVIDIA GeForce RTX 3090",    24260,  82, 1695,  9751,  384,   6144, 64, 1536, 16,  64, 100,  99) \
    X( 87, "Orin",                       30697,  16, 1300,  1300,  256,   4096, 64, 1536, 16,  64, 164, 163) \
    X( 88, "NVIDIA sm_88 device",        12288,  12, 1007,  3200,  128,   1024, 64, 1536, 16,  64, 100,  99) \
    X( 89, "NVIDIA GeForce RTX 4090",    24210, 128, 2520, 10501,  384,  73728, 64, 1536, 24,  64, 100,  99) \
    X( 90, "NVIDIA H100 80GB HBM3",      81079, 132, 1980,  2619, 5120,  51200,  2, 2048, 32,  64, 228, 227) \
    X(100, "NVIDIA B200",               182632, 148, 1965,  3996, 7680, 129536,  2, 2048, 32,  64, 228, 227) \
    X(103, "NVIDIA B300",               275040, 148, 2032,  3996, 7680, 129536, 64, 2048, 32,  64, 228, 227) \
    X(107, "NVIDIA sm_107 device",      275040, 148, 2032,  3996, 7680, 129536,  2, 1024, 16,  64, 228, 227) \
    X(110, "NVIDIA Thor",               125772,  20, 1575,  4266,  256,  32768, 64, 1536, 24,  64, 228, 227) \
    X(120, "NVIDIA GeForce RTX 5090",    32109, 170, 2407, 14001,  512,  98304, 64, 1536, 24,  64, 100,  99) \
    X(121, "NVIDIA GB10",               122570,  48, 2418,  4266,  256,  24576, 64, 1536, 24,  64, 100,  99)
// clang-format on

#define X(arch, card_name, megabytes, units, mhz, memory_mhz, bus, l2, slowdown, threads, blocks, registers, shared, \
          most_shared) \
    {.name = "sm_" #arch, \
     .card = (card_name), \
     .architecture = (arch), \
     .memory = (uint64_t)(megabytes) << 20, \
     .multiprocessors = (units), \
     .clock_khz = (mhz)*1000, \
     .threads_per_block = (arch) < 20 ? 512 : 1024, \
     .threads_per_multiprocessor = (threads), \
     .blocks_per_multiprocessor = (blocks), \
     .block_limit = {(arch) < 20 ? 512 : 1024, (arch) < 20 ? 512 : 1024, 64}, \
     .grid_limit = {(arch) < 30 ? 65535 : INT32_MAX, 65535, (arch) < 20 ? 1 : 65535}, \
     .shared_per_block = ((arch) < 20 ? 16 : 48) * KB, \
     .shared_per_block_opt_in = (most_shared)*KB, \
     .shared_per_multiprocessor = (shared)*KB, \
     .shared_reserved = (arch) < 80 ? 0 : KB, \
     .registers_per_multiprocessor = (registers)*KB, \
     .parameter_bytes = (arch) < 20 ? 256 : ((arch) < 70 ? 4096 : 32764), \
     .constant_bytes = 64 * KB, \
     .memory_clock_khz = (memory_mhz)*1000, \
     .memory_bus_bits = (bus), \
     .l2_bytes = (l2)*KB, \
     .double_slowdown = (slowdown)},
static const Profile all_profiles[] = {CARDS(X)};
#undef X

#define X(constant, since, name) {since, name},
static const struct {
    unsigned architecture;
    const char *name;
} features[] = {FEATURES(X)};
#undef X

const Profile *profile_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(all_profiles); i++)
        if (strcmp(all_profiles[i].name, name) == 0) return &all_profiles[i];
    return NULL;
}

const Profile *profile_of_architecture(unsigned architecture) {
    const Profile *profile = all_profiles;
    while (profile + 1 < all_profiles + COUNT_OF(all_profiles) && profile->architecture < architecture) profile++;
    return profile;
}

size_t profile_list(const Profile **profiles) {
    *profiles = all_profiles;
    return COUNT_OF(all_profiles);
}

unsigned feature_architecture(Feature feature) { return features[feature].architecture; }
const char *feature_name(Feature feature) { return features[feature].name; }

unsigned profile_shared_unit(const Profile *profile) {
    if (profile->architecture < 20) return 512;
    return profile->architecture >= 30 && profile->architecture < 80 ? 256 : 128;
}

unsigned profile_resident_blocks(const Profile *profile, unsigned threads, size_t shared_bytes) {
    if (!threads || threads > profile->threads_per_block || shared_bytes > profile->shared_per_block_opt_in) return 0;
    uint64_t blocks =
        min_u64(profile->blocks_per_multiprocessor, profile->threads_per_multiprocessor / round_up(threads, WARP_SIZE));
    uint64_t shared = round_up(shared_bytes + profile->shared_reserved, profile_shared_unit(profile));
    return (unsigned)(shared ? min_u64(blocks, profile->shared_per_multiprocessor / shared) : blocks);
}

// Each part of a multiprocessor has its own registers, and a warp takes its own from one part, in whole units.
enum { REGISTER_UNIT = 256, MAX_REGISTERS_PER_BLOCK = 64 * KB };

static unsigned register_parts(const Profile *profile) {
    return profile->architecture < 30 || profile->architecture == 60 ? 2 : 4;
}

static unsigned warps_within(const Profile *profile, unsigned available, unsigned registers) {
    unsigned parts = register_parts(profile);
    return (unsigned)(available / parts / round_up((uint64_t)registers * WARP_SIZE, REGISTER_UNIT) * parts);
}

unsigned profile_most_threads(const Profile *profile, unsigned registers) {
    unsigned available = min_u64(profile->registers_per_multiprocessor, MAX_REGISTERS_PER_BLOCK);
    return min_u64(profile->threads_per_block,
                   registers ? warps_within(profile, available, registers) * WARP_SIZE : UINT32_MAX);
}

unsigned profile_blocks_by_registers(const Profile *profile, unsigned threads, unsigned registers) {
    if (!threads || threads > profile_most_threads(profile, registers)) return 0;
    if (!registers) return profile->blocks_per_multiprocessor;
    return warps_within(profile, profile->registers_per_multiprocessor, registers) * WARP_SIZE /
           round_up(threads, WARP_SIZE);
}

unsigned profile_register_budget(const Profile *profile, unsigned threads, unsigned blocks) {
    unsigned registers = THREAD_REGISTER_LIMIT + 1;
    while (registers && profile_blocks_by_registers(profile, threads, registers) < blocks)
        registers -= REGISTER_UNIT / WARP_SIZE;
    return registers;
}

// A cluster lies within one group of multiprocessors. These sizes give every answer of the H100 that we measured;
// clusters of one or two blocks also use the multiprocessors outside them.
uint64_t profile_resident_clusters(const Profile *profile, unsigned blocks_each, uint64_t cluster) {
    static const unsigned h100_groups[] = {18, 18, 16, 16, 16, 16, 16, 8};
    enum { H100_MAX_BLOCKS = 8 };
    bool is_measured = profile->architecture == 90;
    if (is_measured) blocks_each = min_u64(blocks_each, H100_MAX_BLOCKS);
    if (!is_measured || cluster <= 2) return (uint64_t)blocks_each * profile->multiprocessors / cluster;
    uint64_t clusters = 0;
    for (size_t i = 0; i < COUNT_OF(h100_groups); i++)
        if (cluster <= h100_groups[i]) clusters += (uint64_t)h100_groups[i] * blocks_each / cluster;
    return clusters;
}
