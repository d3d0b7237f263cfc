// Which of the program's own objects holds an address. What the launcher says is kept, by call site or by symbol.
#include "check/host/internal.h"

#include "base/arena.h"
#include "base/map.h"
#include "base/spare_stack.h"
#include "finding/channel.h"
#include "finding/python_stack.h"

#include <pthread.h>
#include <string.h>

// Past these, a program that walks through a large array stops costing queries and memory.
enum { MAX_PART_QUESTIONS = 1 << 13, MAX_PARTS = 32, LARGEST_HOLDER = 1024 };
enum { DEEPEST_RETURNED_FRAME = 4 << 20 };

// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((weak, visibility("default"))) void *__asan_region_is_poisoned(void *start, size_t size);
__attribute__((weak, visibility("default"))) const char *__asan_locate_address(void *address, char *name, size_t room,
                                                                               void **start, size_t *size);
// NOLINTEND(bugprone-reserved-identifier)

typedef struct StackVariable {
    FrameBase base;
    uint64_t offset, size, type;
    const char *name;
    bool in_scope;
} StackVariable;

typedef struct FrameTable {
    bool has_debug_info;
    ARRAY(StackVariable) variables;
} FrameTable;

typedef struct StaticVariable {
    uint64_t start, size;
    const char *name; // NULL for a gap between objects
} StaticVariable;

typedef ARRAY(StaticVariable) Statics; // of one file, by start

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Arena memory;
static Map frame_tables, statics_by_file, parts_by_place;

static void lock_answers(void) { pthread_mutex_lock(&lock); }
static void unlock_answers(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(lock_answers, unlock_answers, unlock_answers);
}

static const char *keep(const char *text) { return text ? arena_string(&memory, text, strlen(text)) : NULL; }

static FieldReader ask(SymbolQuery query, const HostFile *file, uint64_t address, uint64_t type, uint64_t offset,
                       Text *reply) {
    Text fields = {0};
    put_number(&fields, query);
    put_string(&fields, file->path);
    put_number(&fields, address - file->bias);
    put_number(&fields, type);
    put_number(&fields, offset);
    channel_call(REQUEST_SYMBOLS, &fields, reply);
    text_free(&fields);
    return fields_read(reply);
}

static void read_frame_table(FrameTable *table, const StackFrame *frame) {
    Text reply = {0};
    FieldReader reader = ask(QUERY_FRAME, frame->file, frame->pc, 0, 0, &reply);
    table->has_debug_info = take_number(&reader);
    while (reader.next < reader.end) {
        StackVariable variable;
        variable.base = take_number(&reader);
        variable.offset = take_number(&reader);
        variable.size = take_number(&reader);
        variable.type = take_number(&reader);
        variable.name = keep(take_string(&reader));
        variable.in_scope = take_number(&reader);
        if (reader.failed || !ARRAY_PUSH(&table->variables, variable)) {
            table->variables.count = 0;
            break;
        }
    }
    text_free(&reply);
}

static const FrameTable *frame_table(const StackFrame *frame) {
    static const FrameTable empty;
    uint64_t key = hash_mix(frame->pc, (uintptr_t)frame->file);
    lock_answers();
    FrameTable *table = map_get(&frame_tables, key);
    if (!table && (table = ARENA_NEW(&memory, FrameTable, 1)) && map_put(&frame_tables, key, table))
        read_frame_table(table, frame);
    unlock_answers();
    return table ? table : &empty;
}

static uint64_t variable_start(const StackFrame *frame, const StackVariable *variable) {
    return frame_base(frame, variable->base) + variable->offset;
}

// Where variables share a place, any of them may be meant: the extent is the longest, and the type is in doubt.
static bool find_variable(const StackFrame *frame, const FrameTable *table, uint64_t address, HostObject *object) {
    const StackVariable *found = NULL;
    uint64_t end = 0;
    size_t candidates = 0;
    ARRAY_EACH (variable, &table->variables) {
        uint64_t start = variable_start(frame, variable);
        if (address - start >= variable->size) continue;
        candidates++;
        end = max_u64(end, start + variable->size);
        if (variable->in_scope && (!found || variable->size > found->size)) found = variable;
    }
    if (!found) return false;
    uint64_t start = variable_start(frame, found);
    *object =
        (HostObject){HOST_VARIABLE, start, end - start, found->name, frame->file, candidates == 1 ? found->type : 0};
    return true;
}

static bool find_on_stack(uint64_t address, HostObject *object) {
    const StackFrames *stack = call_frames();
    for (size_t i = 0; i < stack->count; i++) {
        const StackFrame *frame = &stack->frames[i];
        if (address < frame->sp || address >= frame->cfa) continue;
        const FrameTable *table = frame_table(frame);
        if (find_variable(frame, table, address, object)) return true;
        // Arguments that are passed in memory lie in the caller's frame.
        if (i && find_variable(frame - 1, frame_table(frame - 1), address, object)) return true;
        uint64_t end = max_u64(frame->cfa - sizeof(void *), address);
        *object = (HostObject){HOST_FRAME, address, end - address, .file = frame->file,
                               .lacks_debug_info = !table->has_debug_info};
        return true;
    }
    return false;
}

static StaticVariable static_at(Statics *statics, const HostFile *file, uint64_t address) {
    size_t after = 0;
    for (size_t high = statics->count; after < high;) {
        size_t middle = (after + high) / 2;
        if (statics->items[middle].start <= address)
            after = middle + 1;
        else
            high = middle;
    }
    if (after && address - statics->items[after - 1].start < statics->items[after - 1].size)
        return statics->items[after - 1];

    Text reply = {0};
    FieldReader reader = ask(QUERY_GLOBAL, file, address, 0, 0, &reply);
    StaticVariable found;
    found.start = take_number(&reader) + file->bias;
    found.size = take_number(&reader);
    found.name = keep(take_string(&reader));
    text_free(&reply);
    if (reader.failed) return (StaticVariable){0};
    if (ARRAY_RESERVE(statics, statics->count + 1)) {
        memmove(&statics->items[after + 1], &statics->items[after], (statics->count++ - after) * sizeof found);
        statics->items[after] = found;
    }
    return found;
}

static bool find_static(uint64_t address, HostObject *object) {
    const HostFile *file = host_file_at(address);
    if (!file) return false;
    *object = (HostObject){.file = file};
    if (file->is_ours) return true;
    lock_answers();
    Statics *statics = map_get(&statics_by_file, (uintptr_t)file);
    if (!statics && (statics = ARENA_NEW(&memory, Statics, 1)) && !map_put(&statics_by_file, (uintptr_t)file, statics))
        statics = NULL;
    StaticVariable found = statics ? static_at(statics, file, address) : (StaticVariable){0};
    unlock_answers();
    if (found.name) *object = (HostObject){HOST_STATIC, found.start, found.size, found.name, file};
    return true;
}

bool runs_under_address_sanitizer(void) { return __asan_region_is_poisoned && __asan_locate_address; }

static const char *intern_name(const char *name) {
    static Map names;
    size_t length = strlen(name);
    lock_answers();
    const char *kept = map_get_name(&names, name, length);
    if (!kept && (kept = keep(name)) && !map_put_name(&names, kept, length, (void *)kept)) kept = NULL;
    unlock_answers();
    return kept;
}

// It names the nearest object, so the shadow decides whether the address is really in it.
static bool find_with_sanitizer(uint64_t address, HostObject *object) {
    char name[64] = "";
    void *start = NULL;
    size_t size = 0;
    if (!user_accessible(address, 1, false)) return false;
    const char *region = __asan_locate_address((void *)address, name, sizeof name, &start, &size);
    bool is_heap = strcmp(region, "heap") == 0;
    if ((!is_heap && strcmp(region, "stack") != 0) || address - (uintptr_t)start >= size) return false;
    bool is_poisoned = __asan_region_is_poisoned(start, 1);
    if (!is_heap && is_poisoned) return false;
    *object = (HostObject){is_heap ? HOST_HEAP : HOST_VARIABLE, (uintptr_t)start, size,
                           .name = is_heap || !*name ? NULL : intern_name(name),
                           .is_freed = is_poisoned && __asan_region_is_poisoned((void *)address, 1)};
    return true;
}

static bool find_on_heap(uint64_t address, HostObject *object) {
    HeapBlock block;
    if (!heap_block_at(address, &block)) return false;
    *object = (HostObject){HOST_HEAP,
                           block.address,
                           block.size,
                           .allocated_from = block.allocated_from,
                           .freed_from = block.freed_from,
                           .is_freed = block.freed_from != 0,
                           .slack = block.usable - min_u64(block.usable, block.size)};
    return true;
}

HostObject host_object_at(uint64_t address) {
    HostObject object = {0};
    if (address < SMALLEST_ADDRESS || allocation_space_holds(address)) return object;
    const StackFrames *stack = call_frames();
    if (stack->count && stack_holds_below(address, stack->frames[0].sp))
        return (HostObject){.file = host_file_at((uintptr_t)host_object_at)}; // a variable of our own
    if (runs_under_address_sanitizer() && find_with_sanitizer(address, &object)) return object;
    if (!find_on_stack(address, &object) && !find_static(address, &object)) find_on_heap(address, &object);
    return object;
}

// Our own libraries pass their locals too, from frames that are left out of the user's stack.
bool is_in_returned_frame(uint64_t address) {
    static _Thread_local uint64_t lowest, highest;
    const StackFrames *stack = call_frames();
    uint64_t sp = stack->frames[0].sp;
    if (!stack->count || stack->passes_our_library || address >= sp || sp - address > DEEPEST_RETURNED_FRAME)
        return false;
    pthread_attr_t attributes;
    if (!highest && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *start;
        size_t size;
        if (pthread_attr_getstack(&attributes, &start, &size) == 0) highest = (lowest = (uintptr_t)start) + size;
        pthread_attr_destroy(&attributes);
    }
    return lowest <= address && sp < highest && call_has(CALL_DRIVER | CALL_RUNTIME);
}

void host_object_note_coverage(const HostObject *object) {
    static const HostFile *noted_file;
    static bool has_noted_unknown;
    if (python_interpreter()) return; // its user wrote neither the bindings' variables nor their buffers
    if (object->lacks_debug_info && object->file != __atomic_load_n(&noted_file, __ATOMIC_RELAXED)) {
        __atomic_store_n(&noted_file, object->file, __ATOMIC_RELAXED);
        finding_unchecked(
            "the sizes and types of stack variables in %s, which has no host debug information (build with -g)",
            strrchr(object->file->path, '/') + 1);
    }
    if (object->place == HOST_UNKNOWN && !object->file && !__atomic_load_n(&has_noted_unknown, __ATOMIC_RELAXED)) {
        __atomic_store_n(&has_noted_unknown, true, __ATOMIC_RELAXED);
        finding_unchecked(
            "the sizes of host buffers that come neither from malloc or new nor from a variable in reach");
    }
}

static HostParts *read_parts(const HostObject *object, uint64_t offset) {
    Text reply = {0};
    FieldReader reader = ask(QUERY_PARTS, object->file, object->start, object->type, offset, &reply);
    HostPart found[MAX_PARTS];
    size_t count = 0;
    for (; reader.next < reader.end && count < MAX_PARTS; count++) {
        found[count].path = keep(take_string(&reader));
        found[count].type_name = keep(take_string(&reader));
        found[count].value_class = take_number(&reader);
        found[count].size = take_number(&reader);
        found[count].is_element = take_number(&reader);
        reader.failed |= !found[count].path || !found[count].type_name;
    }
    if (reader.failed || reader.next < reader.end) count = 0;
    text_free(&reply);
    HostParts *parts = arena_alloc(&memory, 1, sizeof *parts + count * sizeof *found);
    if (parts) memcpy(parts->items, found, (parts->count = count) * sizeof *found);
    return parts;
}

const HostParts *host_object_parts(const HostObject *object, uint64_t address) {
    static const HostParts none;
    if (!object->type && object->place != HOST_STATIC) return &none;
    uint64_t offset = address - object->start;
    uint64_t key = hash_mix(hash_mix((uintptr_t)object->file, object->type ? object->type : object->start), offset);
    lock_answers();
    HostParts *parts = map_get(&parts_by_place, key);
    if (!parts && (parts_by_place.count < MAX_PART_QUESTIONS || !offset) && (parts = read_parts(object, offset)) &&
        !map_put(&parts_by_place, key, parts))
        parts = NULL;
    unlock_answers();
    return parts ? parts : &none;
}

static bool is_storage(const HostPart *part) {
    return part->value_class == VALUE_UNION ||
           (part->is_element && part_is_scalar(part) && part->value_class != VALUE_FLOAT);
}

const HostPart *typed_scalar(const HostParts *parts) {
    const HostPart *scalar = NULL;
    for (const HostPart *part = parts->items; part < parts->items + parts->count; part++) {
        if (is_storage(part) || (scalar && part_is_scalar(part))) return NULL;
        if (part_is_scalar(part)) scalar = part;
    }
    return scalar;
}

static bool (*shadow_test)(uint64_t address);

void shadow_variables_hook(bool (*is_shadow)(uint64_t address)) { shadow_test = is_shadow; }

bool is_shadow_variable(uint64_t address) { return shadow_test && shadow_test(address); }

static bool name_if_holder(Text *text, const StackFrame *frame, const StackVariable *variable, uint64_t pointer) {
    HostObject holder = {HOST_VARIABLE, variable_start(frame, variable), variable->size, .file = frame->file,
                         .type = variable->type};
    if (!variable->in_scope || variable->size > LARGEST_HOLDER) return false;
    if (strcmp(variable->name, "this") == 0 || strcmp(variable->name, NAMELESS_PARAMETER) == 0) return false;
    for (uint64_t at = holder.start, word; at + sizeof word <= holder.start + holder.size; at += sizeof word) {
        if (!user_read(&word, (const void *)at, sizeof word) || word != pointer) continue;
        const HostParts *parts = host_object_parts(&holder, at);
        if (!parts->count || parts->items[parts->count - 1].value_class != VALUE_POINTER) continue;
        text_printf(text, "%s%s", variable->name, parts->items[parts->count - 1].path);
        return true;
    }
    return false;
}

// Outermost first: inner frames know it by a parameter's name, such as "dst".
bool name_holder_of(Text *text, uint64_t pointer) {
    const StackFrames *stack = call_frames();
    for (size_t i = stack->count; i--;) {
        const FrameTable *table = frame_table(&stack->frames[i]);
        ARRAY_EACH (variable, &table->variables)
            if (name_if_holder(text, &stack->frames[i], variable, pointer)) return true;
    }
    return false;
}
