#include "gpu/monitor/host_map.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"

#include <string.h>

enum { KEPT_NANOSECONDS = 50 * 1000 * 1000 };

typedef struct MappedRange {
    Range range;
    MappingOwner mapping;
} MappedRange;

static ARRAY(MappedRange) segments;
static uint64_t read_at;

// line = low "-" high " " permissions " " ... [path]
static MappedRange parse_line(const char *line) {
    char *rest;
    MappedRange segment = {{strtoull(line, &rest, 16)}};
    if (*rest) segment.range.high = strtoull(rest + 1, &rest, 16);
    bool is_drivers = strncmp(rest, " ---", 4) == 0 || strstr(rest, " /dev/");
    segment.mapping = is_drivers ? MAPPING_DRIVER : MAPPING_HOST;
    return segment;
}

static bool read_segments(void) {
    Text maps = {0};
    read_at = monotonic_nanoseconds();
    segments.count = 0;
    bool is_read = file_read("/proc/self/maps", &maps);
    for (char *rest = maps.bytes, *line; is_read && (line = strsep(&rest, "\n")) && *line;)
        is_read = ARRAY_PUSH(&segments, parse_line(line));
    text_free(&maps);
    if (!is_read) read_at = 0;
    return is_read;
}

static int compare_address(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const MappedRange *segment = item;
    return address < segment->range.low ? -1 : address >= segment->range.high;
}

static const MappedRange *segment_at(uint64_t address) { return ARRAY_FIND(&segments, &address, compare_address); }

MappingOwner host_mapping_at(uint64_t address, uint64_t requested_at, Range *extent) {
    enum { PAGE = 4096 };
    const MappedRange *segment = segment_at(address);
    uint64_t good_since =
        segment && segment->mapping == MAPPING_DRIVER ? requested_at - KEPT_NANOSECONDS : requested_at;
    if (read_at < good_since) {
        *extent = (Range){address / PAGE * PAGE, address / PAGE * PAGE + PAGE};
        if (!read_segments()) return MAPPING_DRIVER; // what cannot be told is allowed
        segment = segment_at(address);
    }
    if (segment) *extent = segment->range;
    return segment ? segment->mapping : MAPPING_NONE;
}
