#include "debugger/origin.h"

#include "engine/inspect_origin.h"
#include "ptx/ptx.h"

static struct {
    Site site;
    ThreadId suspects[2]; // the last is tried first
    unsigned count;
    bool is_chosen;
} search;

bool origin_is_chosen(void) { return search.is_chosen; }
void origin_cancel(void) { search.count = search.is_chosen = false; }

bool origin_next_suspect(ThreadId *thread) {
    if (!search.count) return search.is_chosen = false;
    *thread = search.suspects[--search.count];
    return true;
}

static const PtxInstruction *instruction_of(CodePlace place) {
    const PtxBody *body = ptx_body(place.function, &(PtxError){0});
    return body && place.instruction < body->instruction_count ? &body->instructions[place.instruction] : NULL;
}

static bool origin_of_operand(const LiveThread *thread, const PtxOperand *operand, Text *words, OriginPlace *place) {
    if (operand->kind == PTX_OPERAND_REGISTER)
        return inspect_origin_of_register(thread, thread->depth, operand->index, words, place);
    bool has_parts = operand->kind == PTX_OPERAND_VECTOR || operand->kind == PTX_OPERAND_PAIR ||
                     operand->kind == PTX_OPERAND_ADDRESS;
    for (size_t i = 0; has_parts && i < operand->count; i++)
        if (origin_of_operand(thread, &operand->elements[i], words, place)) return true;
    return false;
}

static bool origin_of_value(const ThreadView *view, uint64_t address, uint64_t size, Text *words, OriginPlace *place) {
    const LiveThread *thread = view_is_live(view) ? &view->live : NULL;
    uint32_t depth, index;
    if (thread && view_register_at(view, address, &depth, &index))
        return inspect_origin_of_register(thread, depth, index, words, place);
    if (size) return inspect_origin_at(thread, address, size, words, place);
    const PtxInstruction *next = thread ? instruction_of(inspect_place(thread, thread->depth)) : NULL;
    if (next && next->guard && origin_of_operand(thread, next->guard, words, place)) return true;
    for (size_t i = next ? next->operand_count : 0; i--;)
        if (origin_of_operand(thread, &next->operands[i], words, place)) return true;
    return false;
}

bool origin_choose(const ThreadView *view, uint64_t address, uint64_t size, Text *words) {
    OriginPlace place;
    const SourcePoint *frames;
    origin_cancel();
    if (!origin_of_value(view, address, size, words, &place)) return false;
    if (site_frames(place.site, &frames) && frames->file) text_printf(words, ", at %s:%u", frames->file, frames->line);
    if (place.kernel) text_printf(words, " in %s", place.kernel);
    search.site = place.site;
    search.is_chosen = true;
    if (place.launch == inspect_launch().serial)
        search.suspects[search.count++] = (ThreadId){place.block, place.thread};
    if (view_is_live(view)) search.suspects[search.count++] = view->id;
    return true;
}

bool origin_is_made(const DebugEvent *event, ThreadId thread) {
    const PtxInstruction *done = instruction_of(event->place);
    Site path[MAX_SITE_PATH];
    size_t length = site_path(search.site, path);
    ThreadView view = view_of(thread);
    if (!done || !done->operand_count || !length || path[length - 1] != site_of(event->place.function, done) ||
        !view_is_live(&view))
        return false;
    Text words = {0};
    OriginPlace place;
    bool is_made = origin_of_operand(&view.live, done->operands, &words, &place) && place.site == search.site;
    text_free(&words);
    return is_made;
}
