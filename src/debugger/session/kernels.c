#include "base/scan.h"
#include "debugger/session/session.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

KernelStop kernel_stop;
static RemoteConnection stub = {-1};
static Text told, answer;

void kernels_close(void) {
    remote_close(&stub);
    text_free(&told);
    text_free(&kernel_stop.fields);
    kernel_stop = (KernelStop){0};
    tracee.serving = 0;
}

int kernels_descriptor(void) { return session.is_waiting && !kernel_stop.thread ? stub.descriptor : -1; }

// update = "%" enters ";" {point ";"}
void kernels_update(void) {
    Text update = {0};
    text_printf(&update, "%c%d;", UPDATE_MARK, tracee.enters_kernel);
    ARRAY_EACH (point, &session.points) text_printf(&update, "%lx,%lx,%lx;", point->kind, point->address, point->size);
    // The stub reads only while a kernel runs, so we must never wait for it.
    if (stub.descriptor >= 0 && !update.failed && strcmp(text_string(&update), text_string(&told)) != 0 &&
        poll(&(struct pollfd){stub.descriptor, POLLOUT}, 1, 0) > 0) {
        remote_send(&stub, text_string(&update));
        text_free(&told);
        told = update;
    } else {
        text_free(&update);
    }
}

void kernels_accept(int listener) {
    int descriptor = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor < 0) return;
    if (stub.descriptor >= 0) kernels_receive(); // its process may have ended
    if (stub.descriptor < 0 && session.loaded) {
        stub = (RemoteConnection){descriptor};
        kernels_update();
        return;
    }
    close(descriptor);
    session_tell_user("Another process launches kernels too; it is checked, but not debugged.\n");
}

// stop = "T" signal "thread:" id ";" ["return:" pc "," sp ";"] fields
static void take_stop(const char *at) {
    Text number = {0};
    uint64_t thread = 0;
    take_word(&at, "T");
    packet_take_hex(&at, &number);
    text_free(&kernel_stop.fields);
    kernel_stop = (KernelStop){.is_new = true, .signal = (uint8_t)*text_string(&number)};
    text_free(&number);
    if (take_word(&at, "thread:") && packet_take_number(&at, &thread)) take_word(&at, ";");
    if (take_word(&at, "return:") && packet_take_range(&at, &kernel_stop.return_pc, &kernel_stop.return_sp))
        take_word(&at, ";");
    text_printf(&kernel_stop.fields, "%s", at);
    // The kernel of a child, which is not traced, is shown on the program's first thread.
    tracee.serving = tracee_thread((pid_t)thread) ? (pid_t)thread : 0;
    kernel_stop.thread = tracee.serving ?: session.loaded;
}

void kernels_receive(void) {
    ReceiveResult received = kernel_stop.thread ? RECEIVED_NOTHING : remote_receive(&stub, &answer, false);
    if (received == RECEIVED_CLOSED) kernels_close();
    if (received == RECEIVED_PACKET) take_stop(text_string(&answer));
}

void kernels_resume(ResumeAction action) {
    Text packet = {0};
    if (action.range_end)
        text_printf(&packet, "vCont;r%lx,%lx", action.range_start, action.range_end);
    else
        text_printf(&packet, "%s%c", action.reverses ? "b" : "", action.steps ? 's' : 'c');
    kernels_update();
    remote_send(&stub, text_string(&packet));
    text_free(&packet);
    kernel_stop.thread = tracee.serving = 0;
    kernel_stop.is_new = false;
}

bool kernels_interrupt(void) {
    if (stub.descriptor >= 0) remote_send_bytes(&stub, &(char){INTERRUPT_BYTE}, 1);
    return stub.descriptor >= 0;
}

// The stub's thread is traced too, and may come to a breakpoint or a signal while it works on the answer.
const char *kernels_ask(const char *packet) {
    enum { PATIENCE_MILLISECONDS = 2 };
    remote_send(&stub, packet);
    for (;;) {
        if (poll(&(struct pollfd){stub.descriptor, POLLIN}, 1, PATIENCE_MILLISECONDS) <= 0) tracee_poll();
        ReceiveResult received = stub.descriptor < 0 ? RECEIVED_CLOSED : remote_receive(&stub, &answer, false);
        if (received == RECEIVED_PACKET) return text_string(&answer);
        if (received != RECEIVED_CLOSED) continue;
        kernels_close();
        return ERROR_REPLY;
    }
}
