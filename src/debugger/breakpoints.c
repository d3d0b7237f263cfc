#include "debugger/breakpoints.h"

#include "base/scan.h"
#include "debugger/condition.h"
#include "debugger/modules.h"
#include "debugger/packet.h"
#include "finding/settings.h"

#include <stdio.h>

static ARRAY(Breakpoint) breakpoints;

static Breakpoint *find_breakpoint(uint64_t address) {
    ARRAY_EACH (breakpoint, &breakpoints)
        if (breakpoint->address == address) return breakpoint;
    return NULL;
}

const Breakpoint *breakpoint_at(uint64_t address) { return find_breakpoint(address); }

static Breakpoint *need_breakpoint(uint64_t address) {
    if (find_breakpoint(address)) return find_breakpoint(address);
    inspect_marks_changed();
    return ARRAY_PUSH(&breakpoints, (Breakpoint){address}) ? &breakpoints.items[breakpoints.count - 1] : NULL;
}

static void drop_conditions(Breakpoint *breakpoint) {
    ARRAY_EACH (condition, &breakpoint->conditions) text_free(condition);
    ARRAY_FREE(&breakpoint->conditions);
}

static bool insert_breakpoint(uint64_t address) {
    Breakpoint *breakpoint = need_breakpoint(address);
    if (breakpoint) breakpoint->is_inserted = true;
    return breakpoint;
}

bool breakpoints_replace(const char *list, ThreadId focus) {
    ARRAY_EACH (breakpoint, &breakpoints) breakpoint->is_inserted = false;
    watchpoints_remove_all();
    for (uint64_t kind, address, size; packet_take_point(&list, &kind, &address, &size) && take_word(&list, ";");)
        if (!(kind <= Z_HARDWARE ? insert_breakpoint(address) : watchpoint_insert(kind, address, size, focus)))
            return false;
    return true;
}

static void take_condition(Breakpoint *breakpoint, const char **at) {
    Text code = {0};
    packet_take_hex(at, &code);
    take_word(at, " ");
    if (!breakpoint || !ARRAY_PUSH(&breakpoint->conditions, code)) text_free(&code);
}

// file = hits stops steps_instructions stops_at_launch steps_into_launch {address condition}, all in hex and each
// followed by a space
static UserState read_user_file(void) {
    Text path = {0};
    text_printf(&path, "%s/" USER_FILE, settings()->debug_folder);
    FILE *file = fopen(text_string(&path), "re");
    text_free(&path);
    char *line = NULL;
    const char *at = file && getline(&line, &(size_t){0}, file) > 0 ? line : "";
    uint64_t numbers[5] = {0}, number;
    for (size_t i = 0; packet_take_number(&at, &number) && take_word(&at, " "); i++) {
        if (i < COUNT_OF(numbers))
            numbers[i] = number;
        else
            take_condition(need_breakpoint(number), &at);
    }
    free(line);
    if (file) fclose(file);
    return (UserState){numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]};
}

static void forget_unused(void) {
    size_t kept = 0;
    ARRAY_EACH (breakpoint, &breakpoints) {
        if (breakpoint->is_inserted || is_user_breakpoint(breakpoint)) {
            breakpoints.items[kept++] = *breakpoint;
            continue;
        }
        inspect_marks_changed();
    }
    breakpoints.count = kept;
}

UserState breakpoints_commit(void) {
    ARRAY_EACH (breakpoint, &breakpoints) drop_conditions(breakpoint);
    UserState state = read_user_file();
    forget_unused();
    watchpoints_commit();
    return state;
}

void breakpoints_clear(void) {
    ARRAY_EACH (breakpoint, &breakpoints) {
        drop_conditions(breakpoint);
        breakpoint->is_inserted = false;
    }
    watchpoints_clear();
    forget_unused();
}

bool breakpoints_have_internal(void) {
    ARRAY_EACH (breakpoint, &breakpoints)
        if (!is_user_breakpoint(breakpoint) && function_range_at(breakpoint->address)) return true;
    return false;
}

LaneMask breakpoint_lanes(const Breakpoint *breakpoint, const DebugEvent *event, ConditionInputs *condition_inputs) {
    ThreadView view = {{event->warp.block, event->warp.thread + event->running.lane}, THREAD_RUNNING, event->running};
    LaneMask lanes = 0;
    ARRAY_EACH (condition, &breakpoint->conditions)
        lanes |= condition_holds(condition, &view, event->lanes, condition_inputs);
    return lanes;
}
