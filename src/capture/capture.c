// What a launch can reach is found as a conservative garbage collector would: every aligned word of its arguments, of
// its modules' variables and of what those lead to is taken for a pointer if it could be one.
#include "capture/capture.h"

#include "base/array.h"
#include "base/map.h"
#include "capture/writer.h"
#include "check/uninit/definedness.h"
#include "finding/channel.h"
#include "finding/settings.h"
#include "ptx/ptx.h"
#include "ptx/search.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

enum { UNTAGGED_BITS = 48, LOWEST_POINTER_BITS = 32 };

typedef struct Reached {
    Allocation allocation;
    const PtxVariable *variable;
    uint32_t unit;
} Reached;

typedef struct Saving {
    const CaptureSource *source;
    CaptureWriter writer;
    ARRAY(Reached) queue;
    Map seen; // by address
    uint8_t *piece;
} Saving;

// A template goes by its bare name too.
static bool is_named(const char *mangled, const char *wanted) {
    const char *shown = symbol_display_name(mangled);
    size_t length = strlen(wanted);
    return strcmp(mangled, wanted) == 0 || fnmatch(wanted, shown, 0) == 0 ||
           (strncmp(shown, wanted, length) == 0 && (!shown[length] || shown[length] == '<'));
}

bool capture_wants(const char *kernel) {
    static uint64_t matches;
    const Settings *chosen = settings();
    if (!chosen->capture_kernel || __atomic_load_n(&matches, __ATOMIC_RELAXED) >= chosen->capture_index ||
        !is_named(kernel, chosen->capture_kernel))
        return false;
    uint64_t number = __atomic_add_fetch(&matches, 1, __ATOMIC_RELAXED);
    uint64_t *most = channel_run_counter(RUN_CAPTURE_MATCHES);
    uint64_t seen = 0;
    while (seen < number && !__atomic_compare_exchange_n(most, &seen, number, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    return number == chosen->capture_index;
}

bool capture_wants_finding(void) {
    return settings()->capture_file && !settings()->capture_kernel &&
           !__atomic_exchange_n(channel_run_counter(RUN_CAPTURE_MATCHES), 1, __ATOMIC_RELAXED);
}

void capture_refuse(const char *kernel, const char *cause) {
    Finding finding = {KIND_UNSUPPORTED, SEVERITY_NOTE, hash_string(0, cause)};
    text_printf(&finding.message, "the launch of '%s' cannot be captured: %s", symbol_display_name(kernel), cause);
    finding_send(&finding);
}

static void reach(Saving *saving, Reached reached) {
    if (!reached.allocation.size || map_get(&saving->seen, reached.allocation.address)) return;
    if (map_put(&saving->seen, reached.allocation.address, saving) && ARRAY_PUSH(&saving->queue, reached)) return;
    saving->writer.failed = true;
}

static void follow_pointers(Saving *saving, const uint8_t *bytes, size_t size, bool are_arguments) {
    Allocation found = {0};
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t value;
        memcpy(&value, bytes + at, sizeof value);
        value %= (uint64_t)1 << UNTAGGED_BITS;
        if (!(value >> LOWEST_POINTER_BITS) || value - found.address < found.size) continue;
        // A pointer to an object's end may also be one to the next object's start.
        for (uint64_t back = 2; back--;)
            if (saving->source->find(saving->source, value - back, are_arguments, &found) &&
                found.kind != ALLOCATION_ARRAY)
                reach(saving, (Reached){found});
    }
}

// A byte of which only some bits were written counts as written.
static void save_unwritten(Saving *saving, const Definedness *shadow, uint64_t start, uint64_t size) {
    enum { CHUNK = 256 };
    uint64_t run = 0;
    for (uint64_t offset = 0; offset < size; offset += CHUNK) {
        uint8_t undefined[CHUNK] = {0};
        size_t length = min_u64(CHUNK, size - offset);
        if (!definedness_test_range(shadow, offset, length))
            definedness_get(shadow, offset, length, undefined);
        else if (!run)
            continue;
        for (size_t i = 0; shadow->has_faults && i < length; i++)
            if (taint_is_fault(shadow->taints[(offset + i) / WORD_BYTES])) undefined[i] = 0;
        for (size_t i = 0; i < length; i++) {
            if (run && undefined[i] != UINT8_MAX) writer_unwritten(&saving->writer, start + offset + i - run, run);
            run = undefined[i] == UINT8_MAX ? run + 1 : 0;
        }
    }
    if (run) writer_unwritten(&saving->writer, start + size - run, run);
}

static void find_unwritten(Saving *saving, const Allocation *allocation, uint64_t offset, size_t size) {
    Definedness shadow;
    if (!definedness_init(&shadow, size)) return;
    saving->source->find_defined(&(Allocation){.size = size, .data = saving->piece, &shadow, .kind = allocation->kind});
    save_unwritten(saving, &shadow, offset, size);
    definedness_free(&shadow);
}

static bool is_zero(const uint8_t *bytes, size_t size) { return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0; }

static void save_memory(Saving *saving, Reached reached) {
    const Allocation *allocation = &reached.allocation;
    unsigned flags = (allocation->freed ? MEMORY_FREED : 0) | (allocation->read_only ? MEMORY_READ_ONLY : 0) |
                     (reached.variable ? MEMORY_VARIABLE : 0);
    writer_memory(&saving->writer,
                  &(CapturedMemory){allocation->address, allocation->size, allocation->kind, flags, reached.unit,
                                    reached.variable ? reached.variable->name : allocation_name(allocation)});
    if (allocation->freed) return;
    for (uint64_t offset = 0; offset < allocation->size && !saving->writer.failed; offset += CAPTURE_PIECE) {
        size_t size = min_u64(CAPTURE_PIECE, allocation->size - offset);
        if (!saving->source->read(allocation, offset, saving->piece, size)) {
            errno = EIO;
            saving->writer.failed = true;
        } else if (reached.variable || !is_zero(saving->piece, size)) {
            if (saving->source->translate) saving->source->translate(saving->piece, size);
            writer_bytes(&saving->writer, offset, saving->piece, size);
            follow_pointers(saving, saving->piece, size, false);
            if (saving->source->find_defined && !reached.variable) find_unwritten(saving, allocation, offset, size);
        }
    }
    if (allocation->definedness && !allocation->definedness->whole && !reached.variable)
        save_unwritten(saving, allocation->definedness, 0, allocation->size);
}

static void reach_variables(Saving *saving, const PtxModule *module, uint32_t unit) {
    for (size_t i = 0; i < module->variable_count; i++) {
        Reached reached = {.variable = module->variables[i], .unit = unit};
        PtxSpace space = reached.variable->space;
        if (reached.variable->definition == reached.variable &&
            (space == PTX_SPACE_GLOBAL || space == PTX_SPACE_CONST) &&
            saving->source->find_variable(saving->source, reached.variable, &reached.allocation))
            reach(saving, reached);
    }
}

static bool uses_texture(const PtxInstruction *instruction, UNUSED void *context) {
    return ptx_operation_family(instruction->operation) == PTX_FAMILY_TEXTURE;
}

void capture_save(CapturedLaunch launch, const PtxFunction *kernel, PtxModule *const *units, size_t unit_count,
                  const CaptureSource *source) {
    if (ptx_search(kernel, uses_texture, NULL)) {
        capture_refuse(kernel->name, "it uses textures or surfaces, which a capture does not hold");
        return;
    }
    launch.kernel = kernel->name;
    launch.parameter_size = kernel->parameter_size;
    while (launch.unit + 1 < unit_count && units[launch.unit] != kernel->module) launch.unit++;

    const char *path = settings()->capture_file;
    Saving saving = {source, .piece = malloc(CAPTURE_PIECE)};
    bool is_saved = saving.piece && writer_begin(&saving.writer, path);
    if (is_saved) {
        if (source->translate && launch.parameter_size && launch.parameter_size <= CAPTURE_PIECE) {
            launch.parameters = memcpy(saving.piece, launch.parameters, launch.parameter_size);
            source->translate(saving.piece, launch.parameter_size);
        }
        writer_launch(&saving.writer, &launch);
        for (size_t i = 0; i < unit_count; i++) writer_unit(&saving.writer, units[i]);
        for (size_t i = 0; i < unit_count; i++) reach_variables(&saving, units[i], i);
        follow_pointers(&saving, launch.parameters, launch.parameter_size, true);
        for (size_t i = 0; i < saving.queue.count; i++) save_memory(&saving, saving.queue.items[i]);
        is_saved = writer_publish(&saving.writer);
    }
    if (!is_saved) finding_our_failure("cannot write the capture %s: %s", path, strerror(errno));
    free(saving.piece);
    ARRAY_FREE(&saving.queue);
    map_free(&saving.seen);
}
