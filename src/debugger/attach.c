// Joins a checked process to the debugging session, as soon as our library is loaded.
#include "debugger/caller.h"
#include "debugger/host_link.h"
#include "debugger/modules.h"
#include "debugger/packet.h"
#include "debugger/stub.h"
#include "finding/protocol.h"
#include "finding/settings.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

enum { MOMENTS_PER_POLL = 1 << 17 };

static RemoteConnection session = {-1};
static bool has_tried;
static bool owes_answer; // the next stop ends an ORDER_BRING
static Moment polled_at;

static void detach(void) {
    remote_close(&session);
    breakpoints_clear();
    inspect_set_interest((Interest){NEVER});
}

static bool take_update(const Text *packet, ThreadId focus) {
    bool is_update = *text_string(packet) == UPDATE_MARK;
    if (is_update) control_update(packet->bytes + 1, focus);
    return is_update;
}

// Only a process that launches a kernel needs the debugger, and the session serves one at a time.
static void connect_once(void) {
    has_tried = true;
    int descriptor = remote_connect(settings()->debug_folder, STUB_SOCKET);
    int spare = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    if (spare >= 0) close(descriptor);
    session.descriptor = spare < 0 ? descriptor : spare;
    Text update = {0};
    if (remote_receive(&session, &update, true) != RECEIVED_PACKET) remote_close(&session);
    take_update(&update, NO_THREAD);
    text_free(&update);
}

static bool is_interrupted(const DebugEvent *event) {
    if (event->kind == EVENT_OPERATION && event->moment - polled_at < MOMENTS_PER_POLL) return false;
    polled_at = event->moment;
    Text packet = {0};
    ReceiveResult received;
    while ((received = remote_receive(&session, &packet, false)) == RECEIVED_PACKET) take_update(&packet, NO_THREAD);
    text_free(&packet);
    if (received == RECEIVED_CLOSED) detach();
    return received == RECEIVED_INTERRUPT;
}

// Answers until it is told to go on. Gives ORDER_STAY if the session has ended.
static StubOrder serve(DebugStop *stop) {
    Text packet = {0}, reply = {0};
    if (owes_answer) {
        text_printf(&reply, "=");
    } else {
        caller_find();
        stub_put_stop(stop, &reply);
    }
    StubOrder order = {ORDER_STAY};
    ReceiveResult received;
    do {
        remote_send(&session, text_string(&reply));
        text_free(&reply);
        while ((received = remote_receive(&session, &packet, true)) == RECEIVED_INTERRUPT ||
               (received == RECEIVED_PACKET && take_update(&packet, stop->thread)))
            continue;
    } while (received == RECEIVED_PACKET && !(order = stub_answer(text_string(&packet), stop, &reply)).kind);
    text_free(&packet);
    owes_answer = order.kind == ORDER_BRING;
    return order;
}

static DebugVerdict consult(const DebugEvent *event) {
    if (!has_tried) connect_once();
    bool interrupted = session.descriptor >= 0 && is_interrupted(event);
    if (session.descriptor < 0) return VERDICT_GO;
    DebugStop stop = {0};
    DebugVerdict verdict = control_check_stop(event, interrupted, &stop);
    while (stop.reason) {
        polled_at = event->moment - MOMENTS_PER_POLL; // the next stop may come long before the next poll would
        StubOrder order = serve(&stop);
        if (!order.kind) {
            detach();
            return VERDICT_GO;
        }
        verdict = order.kind == ORDER_BRING ? control_bring(event, order.thread, &stop)
                                            : control_resume(event, order.action, &stop);
    }
    return verdict;
}

static bool is_wanted(void) {
    return session.descriptor >= 0 && poll(&(struct pollfd){session.descriptor, POLLIN}, 1, 0) > 0;
}

static bool could_stop(const DebugEvent *event, ConditionInputs *condition_inputs) {
    const Breakpoint *breakpoint = breakpoint_at(address_of_place(event->place));
    return breakpoint && breakpoint->is_inserted && breakpoint_lanes(breakpoint, event, condition_inputs);
}

static bool is_marked(CodePlace place) { return breakpoint_at(address_of_place(place)); }

static void forget_session(void) { remote_close(&session); }

void debugger_attach(void); // the linker is told to take this

__attribute__((constructor)) void debugger_attach(void) {
    static const Inspector inspector = {
        consult, is_marked, watchpoints_record_access, modules_unload, could_stop, watchpoints_cover, is_wanted};
    if (settings()->debug_host || settings()->debug_folder) host_link_announce();
    if (!settings()->debug_folder) return;
    inspect_attach(&inspector);
    pthread_atfork(NULL, NULL, forget_session);
}
