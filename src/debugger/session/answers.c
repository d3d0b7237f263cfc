// Answers gdb while the program is stopped, or not running.
#include "base/scan.h"
#include "debugger/session/borrow.h"
#include "debugger/session/preview.h"
#include "debugger/session/session.h"
#include "debugger/session/traps.h"

#include <string.h>

// Each takes the rest of its packet, and gives false to refuse it. An answer that is left empty is "OK".
typedef bool SessionHandler(const char *at, Text *reply);

static bool shows_kernel(pid_t thread) { return kernel_stop.thread && thread == kernel_stop.thread; }

static bool ask_stub(const char *start, const char *rest, Text *reply) {
    Text packet = {0};
    text_printf(&packet, "%s%s", start, rest);
    if (kernel_stop.thread) text_printf(reply, "%s", kernels_ask(text_string(&packet)));
    text_free(&packet);
    return reply->length;
}

static bool stop_acknowledging(UNUSED const char *at, UNUSED Text *reply) {
    session.gdb.acknowledges = false;
    return true;
}

static bool pass_signals(const char *at, UNUSED Text *reply) {
    run_control_pass_signals(at);
    return true;
}

static bool set_variable(const char *at, UNUSED Text *reply) { return surroundings_add(&session.surroundings, at); }

static bool reset_variables(UNUSED const char *at, UNUSED Text *reply) {
    surroundings_reset(&session.surroundings);
    return true;
}

static bool set_folder(const char *at, UNUSED Text *reply) {
    text_free(&session.surroundings.folder);
    packet_take_hex(&at, &session.surroundings.folder);
    return true;
}

static bool answer_stop(UNUSED const char *at, Text *reply) {
    text_printf(reply, "%s", session.loaded ? text_string(&session.stop) : "W00");
    return true;
}

static bool run(const char *at, Text *reply) { return session_start_program(at) && answer_stop(at, reply); }

static bool kill_program(UNUSED const char *at, UNUSED Text *reply) {
    session_end_program();
    return true;
}

static bool detach(UNUSED const char *at, UNUSED Text *reply) {
    tracee_detach();
    kernels_close();
    ARRAY_FREE(&session.points);
    session.loaded = 0;
    return true;
}

static bool list_threads(UNUSED const char *at, Text *reply) {
    ARRAY_EACH (thread, &tracee.threads)
        if (thread_is_listed(*thread))
            text_printf(reply, "%cp%x.%x", reply->length ? ',' : 'm', session.loaded, (*thread)->id);
    if (!reply->length) text_printf(reply, "l");
    return true;
}

static bool name_selected(UNUSED const char *at, Text *reply) {
    text_printf(reply, "QCp%x.%x", session.loaded, session.selected);
    return session.loaded;
}

static bool select_thread(const char *at, UNUSED Text *reply) {
    pid_t thread;
    if (packet_take_thread(&at, &thread) && thread) session.selected = thread;
    return true;
}

static bool is_alive(const char *at, UNUSED Text *reply) {
    pid_t thread;
    return packet_take_thread(&at, &thread) && tracee_thread(thread);
}

static bool describe_thread_to_gdb(const char *at, Text *reply) {
    pid_t thread;
    if (packet_take_thread(&at, &thread) && shows_kernel(thread)) return ask_stub("qThreadExtraInfo", "", reply);
    packet_put_hex(reply, "host", strlen("host"));
    return true;
}

static bool read_registers(UNUSED const char *at, Text *reply) {
    GdbRegisters registers;
    if (shows_kernel(session.selected)) return ask_stub("g", "", reply);
    if (!traced_read_for_gdb(session.selected, &registers)) return false;
    packet_put_hex(reply, &registers, sizeof registers);
    return true;
}

static bool write_registers(const char *at, UNUSED Text *reply) {
    Text bytes = {0};
    packet_take_hex(&at, &bytes);
    bool is_written = bytes.length == sizeof(GdbRegisters) && !shows_kernel(session.selected) &&
                      traced_write_for_gdb(session.selected, (const GdbRegisters *)bytes.bytes);
    text_free(&bytes);
    return is_written;
}

static bool read_memory(const char *at, Text *reply) {
    uint8_t bytes[LINK_BYTES];
    uint64_t address, size;
    if (packet_take_range(&at, &address, &size))
        packet_put_hex(reply, bytes, memory_read(address, bytes, min_u64(size, sizeof bytes)));
    return reply->length;
}

static bool write_memory(const char *at, UNUSED Text *reply) {
    uint64_t address, size;
    if (!packet_take_range(&at, &address, &size) || !take_word(&at, ":")) return false;
    Text bytes = {0};
    packet_take_hex(&at, &bytes);
    bool is_written = bytes.length == size && memory_write(address, text_string(&bytes), size) == size;
    text_free(&bytes);
    return is_written;
}

static bool insert_point(const char *at, UNUSED Text *reply) {
    return points_change(at, true) || tracee.shell_has_failed;
}
static bool remove_point(const char *at, UNUSED Text *reply) { return points_change(at, false); }

static bool find_thread_local(const char *at, Text *reply) {
    pid_t thread;
    uint64_t offset, link_map;
    if (!packet_take_thread(&at, &thread) || !take_word(&at, ",") || !packet_take_range(&at, &offset, &link_map) ||
        shows_kernel(thread))
        return false;
    uint64_t block = borrow_ask_about(thread, LINK_THREAD_LOCAL, link_map);
    text_printf(reply, "%lx", block + offset);
    return block;
}

static bool query_preview(const char *at, Text *reply) {
    Text path = {0}, kernels = {0};
    packet_take_hex(&at, &path);
    preview_kernels(text_string(&path), tracee.debugs_kernels ? &kernels : NULL);
    text_printf(reply, "=");
    packet_put_hex(reply, kernels.bytes, kernels.length);
    text_free(&path);
    text_free(&kernels);
    return true;
}

static bool query_stub(const char *at, Text *reply) { return ask_stub("qCuda:", at, reply); }

static bool query_state(const char *at, Text *reply) {
    uint64_t thread;
    return packet_take_number(&at, &thread) && shows_kernel((pid_t)thread) && query_stub("state", reply);
}

// The first whose start fits is taken.
static const struct {
    const char *start;
    SessionHandler *answer;
    const char *constant;
} handlers[] = {
    {"m", read_memory},
    {"g", read_registers},
    {"M", write_memory},
    {"G", write_registers},
    {"Z", insert_point},
    {"z", remove_point},
    {"Hg", select_thread},
    {"Hc", NULL, "OK"},
    {"T", is_alive},
    {"?", answer_stop},
    {"!", NULL, "OK"},
    {"D", detach},
    {"qCuda:preview ", query_preview},
    {"qCuda:state ", query_state},
    {"qCuda:", query_stub},
    {"qC", name_selected},
    {"qfThreadInfo", list_threads},
    {"qsThreadInfo", NULL, "l"},
    {"qThreadExtraInfo,", describe_thread_to_gdb},
    {"qGetTLSAddr:", find_thread_local},
    {"qAttached", NULL, "0"},
    {"qSymbol", NULL, "OK"},
    {"qSupported", NULL,
     "PacketSize=4000;QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;exec-events+;ReverseStep+;ReverseContinue+;"
     "vContSupported+;QPassSignals+;qXfer:auxv:read+;QEnvironmentHexEncoded+;QEnvironmentUnset+;QEnvironmentReset+;"
     "QSetWorkingDir+"},
    {"QStartNoAckMode", stop_acknowledging},
    {"QPassSignals:", pass_signals},
    {"QEnvironmentHexEncoded:", set_variable},
    {"QEnvironmentUnset:", set_variable},
    {"QEnvironmentReset", reset_variables},
    {"QSetWorkingDir:", set_folder},
    {"vCont?", NULL, "vCont;c;C;s;S;r"},
    {"vRun;", run},
    {"vKill", kill_program},
};

static void find_answer(const char *packet, Text *reply) {
    if (starts_with(packet, "qCRC:")) return; // it only looks like qC
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (!take_word(&packet, handlers[i].start)) continue;
        bool is_answered = handlers[i].constant || (handlers[i].answer(packet, reply) && !reply->failed);
        if (!is_answered) text_free(reply);
        if (!reply->length) text_printf(reply, "%s", !is_answered ? ERROR_REPLY : handlers[i].constant ?: "OK");
        return;
    }
    files_answer(packet, reply);
}

void answer_packet(const char *packet) {
    Text reply = {0};
    // gdb asks only this before it tells the script of the new thread.
    if (session.awaits_arguments && !starts_with(packet, "qAttached")) session_take_arguments();
    find_answer(packet, &reply);
    remote_send_sized(&session.gdb, text_string(&reply), reply.length);
    text_free(&reply);
}
