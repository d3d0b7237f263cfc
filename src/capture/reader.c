#include "capture/reader.h"

#include "base/array.h"
#include "base/scan.h"
#include "ptx/ptx.h"

#include <errno.h>
#include <string.h>
#include <zstd.h>

enum { LONGEST_RECORD = PTX_LIMIT_TEXT + (1 << 16), ADDRESS_BITS = 57 };

typedef struct CaptureReader {
    FILE *file;
    ZSTD_DCtx *unpacker;
    char packed[1 << 14];
    ZSTD_inBuffer in;
    bool has_ended; // and the checksum was right
    ARRAY(char) payload;
    size_t at; // in the payload
    uint64_t counts[RECORD_UNWRITTEN + 1];
    const char *problem;
} CaptureReader;

static const char cut_short[] = "it is cut short", corrupt[] = "it is corrupt";

static bool fail(CaptureReader *reader, const char *problem) {
    if (!reader->problem) reader->problem = problem;
    return false;
}

static bool step(CaptureReader *reader, ZSTD_outBuffer *out) {
    if (reader->in.pos == reader->in.size)
        reader->in = (ZSTD_inBuffer){reader->packed, fread(reader->packed, 1, sizeof reader->packed, reader->file)};
    size_t before = out->pos + reader->in.pos, left = ZSTD_decompressStream(reader->unpacker, out, &reader->in);
    if (ZSTD_isError(left)) return fail(reader, corrupt);
    reader->has_ended = !left;
    return out->pos + reader->in.pos > before || fail(reader, reader->in.size ? corrupt : cut_short);
}

static bool unpack(CaptureReader *reader, void *to, size_t size) {
    ZSTD_outBuffer out = {to, size};
    while (out.pos < size)
        if (reader->has_ended ? !fail(reader, corrupt) : !step(reader, &out)) return false;
    return true;
}

// It grows with what really arrives, whatever size is claimed.
static bool unpack_payload(CaptureReader *reader, uint64_t size) {
    reader->payload.count = reader->at = 0;
    while (reader->payload.count < size) {
        size_t more = min_u64(size - reader->payload.count, CAPTURE_PIECE);
        if (!ARRAY_RESERVE(&reader->payload, reader->payload.count + more)) return fail(reader, strerror(ENOMEM));
        if (!unpack(reader, reader->payload.items + reader->payload.count, more)) return false;
        reader->payload.count += more;
    }
    return true;
}

static uint64_t take_number(CaptureReader *reader, uint64_t most) {
    uint64_t number;
    if (reader->payload.count - reader->at < sizeof number) return fail(reader, corrupt);
    memcpy(&number, reader->payload.items + reader->at, sizeof number);
    reader->at += sizeof number;
    return number <= most ? number : fail(reader, corrupt);
}

// A record's one string stands first.
static const char *take_string(CaptureReader *reader) {
    const char *string = reader->payload.items;
    const char *end = reader->payload.count ? memchr(string, 0, reader->payload.count) : NULL;
    if (end) reader->at = end + 1 - string;
    return end || fail(reader, corrupt) ? string : "";
}

static Dim3 take_shape(CaptureReader *reader) {
    Dim3 shape;
    shape.x = take_number(reader, UINT32_MAX);
    shape.y = take_number(reader, UINT32_MAX);
    shape.z = take_number(reader, UINT32_MAX);
    return shape;
}

static void take_tail(CaptureReader *reader, Record *record) {
    record->bytes = reader->at ? reader->payload.items + reader->at : "";
    record->size = reader->payload.count - reader->at;
}

static void take_launch(CaptureReader *reader, Record *record) {
    CapturedLaunch *launch = &record->launch;
    launch->kernel = take_string(reader);
    launch->unit = take_number(reader, UINT32_MAX);
    launch->architecture = take_number(reader, UINT16_MAX);
    launch->config.grid = take_shape(reader);
    launch->config.block = take_shape(reader);
    launch->config.cluster = take_shape(reader);
    launch->config.dynamic_shared = take_number(reader, UINT32_MAX);
    launch->config.cooperative = take_number(reader, 1);
    launch->stack_limit = take_number(reader, UINT32_MAX);
    launch->heap_limit = take_number(reader, INT64_MAX);
    take_tail(reader, record);
    launch->parameters = record->bytes;
    launch->parameter_size = record->size;
}

static void take_memory(CaptureReader *reader, CapturedMemory *memory) {
    static const AllocationKind kinds[] = CAPTURED_KINDS;
    memory->name = take_string(reader);
    memory->address = take_number(reader, 1ull << ADDRESS_BITS);
    memory->size = take_number(reader, 1ull << ADDRESS_BITS);
    memory->kind = kinds[take_number(reader, COUNT_OF(kinds) - 1)];
    memory->flags = take_number(reader, UINT32_MAX);
    memory->unit = take_number(reader, reader->counts[RECORD_UNIT] - 1);
    if (!memory->address || !memory->size) fail(reader, corrupt);
}

// The launch comes first, then the units, and then the memory.
static bool is_in_order(const CaptureReader *reader, uint64_t tag) {
    const uint64_t *counts = reader->counts;
    if (tag == RECORD_LAUNCH || !counts[RECORD_LAUNCH]) return tag == RECORD_LAUNCH && !counts[RECORD_LAUNCH];
    if (tag == RECORD_UNIT) return !counts[RECORD_MEMORY];
    return tag <= RECORD_UNWRITTEN && counts[tag > RECORD_MEMORY ? RECORD_MEMORY : RECORD_UNIT];
}

static bool read_record(CaptureReader *reader, Record *record) {
    uint64_t header[2];
    if (!unpack(reader, header, sizeof header)) return false;
    if (!is_in_order(reader, header[0]) || header[1] > LONGEST_RECORD) return fail(reader, corrupt);
    if (!unpack_payload(reader, header[1])) return false;
    reader->counts[record->tag = header[0]]++;
    switch (record->tag) {
    case RECORD_LAUNCH: take_launch(reader, record); break;
    case RECORD_MEMORY: take_memory(reader, &record->memory); break;
    case RECORD_UNIT:
        record->unit_name = take_string(reader);
        take_tail(reader, record);
        break;
    case RECORD_BYTES:
        record->offset = take_number(reader, record->memory.size);
        take_tail(reader, record);
        if (record->size > record->memory.size - record->offset) fail(reader, corrupt);
        break;
    case RECORD_UNWRITTEN:
        record->offset = take_number(reader, record->memory.size);
        record->size = take_number(reader, record->memory.size - record->offset);
        break;
    case RECORD_END:
        while (!reader->has_ended && step(reader, &(ZSTD_outBuffer){0})) continue;
        if (reader->in.pos < reader->in.size || fgetc(reader->file) != EOF) fail(reader, corrupt);
        break;
    }
    return !reader->problem;
}

static bool read_magic(FILE *file) {
    char magic[sizeof CAPTURE_MAGIC - 1];
    return fread(magic, sizeof magic, 1, file) && memcmp(magic, CAPTURE_MAGIC, sizeof magic) == 0;
}

static const char *read_header(FILE *file) {
    static const char word[] = "version ";
    char line[32], *end;
    if (!read_magic(file)) return ferror(file) ? strerror(errno) : "it is not a capture, or is cut short";
    if (!fgets(line, sizeof line, file) || feof(file)) return cut_short;
    if (!starts_with(line, word)) return corrupt;
    unsigned long version = strtoul(line + strlen(word), &end, 10);
    if (*end != '\n' || !version) return corrupt;
    return version > CAPTURE_VERSION ? "it was written by a later warpcheck; upgrade this one" : NULL;
}

bool capture_read(FILE *file, CaptureVisitor *visit, void *context, Text *problem) {
    CaptureReader reader = {file, ZSTD_createDCtx(), .problem = read_header(file)};
    if (!reader.unpacker) fail(&reader, strerror(ENOMEM));
    Record record = {RECORD_LAUNCH};
    bool goes_on = !reader.problem;
    while (goes_on && record.tag != RECORD_END)
        goes_on = read_record(&reader, &record) && (!visit || visit(&record, context, problem));
    if (reader.problem) text_printf(problem, "%s", reader.problem);
    ZSTD_freeDCtx(reader.unpacker);
    ARRAY_FREE(&reader.payload);
    return goes_on;
}

bool is_capture(const char *path) {
    FILE *file = fopen(path, "rbe");
    bool has_magic = file && read_magic(file);
    if (file) (void)fclose(file);
    return has_magic;
}
