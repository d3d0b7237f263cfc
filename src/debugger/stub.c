#include "debugger/stub.h"

#include "base/scan.h"
#include "debugger/caller.h"
#include "debugger/host_link.h"
#include "debugger/modules.h"
#include "debugger/packet.h"
#include "model/allocation.h"

#include <string.h>
#include <unistd.h>

void stub_put_stop(const DebugStop *stop, Text *reply) {
    enum { NO_SIGNAL = 0, INTERRUPT = 2, TRAP = 5 };
    text_printf(reply, "T%02xthread:%x;",
                stop->reason == STOP_NOTICE      ? NO_SIGNAL
                : stop->reason == STOP_INTERRUPT ? INTERRUPT
                                                 : TRAP,
                gettid());
    if (stop->has_ended && !is_machine_address(caller_registers()[CALLER_PC]))
        text_printf(reply, "return:%lx,%lx;", caller_registers()[CALLER_PC], caller_registers()[CALLER_SP]);
    if (stop->reason == STOP_BREAKPOINT || (stop->reason == STOP_MODULES && !stop->is_half_step))
        text_printf(reply, "swbreak:;");
    if (stop->reason == STOP_WATCH) text_printf(reply, "%s:%lx;", stop->watch.kind, stop->watch.address);
    if (stop->reason == STOP_BEGINNING) text_printf(reply, "replaylog:begin;");
}

// Each takes the rest of its packet, and gives false to refuse it.
typedef bool PacketHandler(const char *at, DebugStop *stop, Text *reply);

static bool answer_registers(UNUSED const char *at, DebugStop *stop, Text *reply) {
    ThreadView view = view_of(stop->thread);
    uint64_t address = stop->reason == STOP_MODULES ? LOAD_ADDRESS : view_address(&view);
    view_put_registers(&view, address + stop->is_half_step * INSTRUCTION_BYTES / 2, reply);
    return true;
}

// Otherwise it answers that the host has that memory.
static bool is_on_device(uint64_t *address, Text *reply) {
    if (*address - window_base(0) < WINDOW_COUNT * WINDOW_SIZE || device_address_of(address)) return true;
    text_printf(reply, HOST_MEMORY_REPLY);
    return false;
}

static bool answer_read(const char *at, DebugStop *stop, Text *reply) {
    uint8_t bytes[4096];
    uint64_t address, size;
    ThreadView view = view_of(stop->thread);
    if (!packet_take_range(&at, &address, &size)) return false;
    if (is_on_device(&address, reply))
        packet_put_hex(reply, bytes, view_read(&view, address, bytes, min_u64(size, sizeof bytes)));
    return reply->length;
}

static bool answer_write(const char *at, DebugStop *stop, Text *reply) {
    uint64_t address, size;
    if (!packet_take_range(&at, &address, &size) || !take_word(&at, ":")) return false;
    if (!is_on_device(&address, reply)) return true;
    Text bytes = {0};
    packet_take_hex(&at, &bytes);
    ThreadView view = view_of(stop->thread);
    bool written = bytes.length == size && view_write(&view, address, text_string(&bytes), size);
    text_free(&bytes);
    text_printf(reply, "OK");
    return written;
}

// answer = ["?"] {flag}; the mark says that the host may have written there unseen.
static bool answer_unwritten(const char *at, DebugStop *stop, Text *reply) {
    LinkRequest request = {LINK_UNWRITTEN};
    if (!packet_take_range(&at, &request.address, &request.size)) return false;
    ThreadView view = view_of(stop->thread);
    if (view_is_not_set(&view, request.address))
        memset(request.bytes, true, request.answer = min_u64(request.size, REGISTER_BYTES));
    else if (view_is_live(&view))
        request.answer =
            inspect_unwritten_shared(&view.live, request.address, request.bytes, min_u64(request.size, LINK_BYTES));
    if (!request.answer) host_link_answer(&request);
    if (request.answer == NOT_DEVICE_MEMORY) return false;
    if (request.host_may_have_written) text_printf(reply, "?");
    packet_put_hex(reply, request.bytes, request.answer);
    return true;
}

static bool answer_query(const char *at, DebugStop *stop, Text *reply) {
    Text answer = {0};
    bool answered = query_answer(at, stop, &answer) && !answer.failed;
    text_printf(reply, "=");
    packet_put_hex(reply, answer.bytes, answer.length);
    text_free(&answer);
    return answered;
}

static bool answer_thread_name(UNUSED const char *at, DebugStop *stop, Text *reply) {
    Text name = {0};
    query_answer("name", stop, &name);
    packet_put_hex(reply, name.bytes, name.length);
    text_free(&name);
    return true;
}

static const struct {
    const char *start;
    PacketHandler *answer;
} handlers[] = {
    {"g", answer_registers},           {"m", answer_read},       {"M", answer_write},
    {"qUnwritten:", answer_unwritten}, {"qCuda:", answer_query}, {"qThreadExtraInfo", answer_thread_name},
};

static bool take_resume_action(const char *at, ResumeAction *action) {
    *action = (ResumeAction){.reverses = take_word(&at, "b")};
    if (!action->reverses) take_word(&at, "vCont;");
    action->steps = *at != 'c';
    if (!action->reverses && take_word(&at, "r"))
        return packet_take_range(&at, &action->range_start, &action->range_end);
    return *at && strchr("cs", *at);
}

StubOrder stub_answer(const char *packet, DebugStop *stop, Text *reply) {
    StubOrder order = {ORDER_RESUME};
    if (take_resume_action(packet, &order.action)) return order;
    if (take_word(&packet, "qCuda:bring ")) {
        if (query_take_thread(packet, &order.thread)) return (StubOrder){ORDER_BRING, .thread = order.thread};
        text_printf(reply, ERROR_REPLY);
        return (StubOrder){ORDER_STAY};
    }
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (!take_word(&packet, handlers[i].start)) continue;
        if (handlers[i].answer(packet, stop, reply) && !reply->failed) break;
        text_free(reply);
        text_printf(reply, ERROR_REPLY);
        break;
    }
    return (StubOrder){ORDER_STAY};
}
