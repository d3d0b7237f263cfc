#include "launcher/server/server.h"

#include "launcher/process/descendants.h"
#include "launcher/process/program.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

// Pages cost nothing until they are touched.
static off_t size_of_counters(const Settings *chosen) {
    return (CHANNEL_COUNTERS + (chosen->coverage || chosen->efficiency ? MEASURE_COUNTERS : 0)) *
           (off_t)sizeof(uint64_t);
}

static int listen_at(const char *name, bool is_abstract) {
    struct sockaddr_un address = {AF_UNIX};
    size_t length = strlen(name);
    memcpy(address.sun_path + is_abstract, name, length);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    // Who is served is decided by the peer's credentials, and not by the file's mode.
    mode_t mask = umask(0);
    bool listens = listener >= 0 &&
                   !bind(listener, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
                   !listen(listener, SOMAXCONN);
    umask(mask);
    if (!listens && listener >= 0) close(listener);
    return listens ? listener : -1;
}

// Without the file, only processes in another network namespace cannot reach us.
static bool listen_privately(Server *server) {
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random) return false;
    snprintf(server->name, sizeof server->name, "%s/warpcheck-%016" PRIx64, socket_folder(), random);
    server->listeners[0] = listen_at(server->name, false);
    server->has_file = server->listeners[0] >= 0;
    server->listeners[1] = listen_at(server->name, true);
    return server->listeners[1] >= 0;
}

void server_stop_listening(Server *server) {
    for (size_t i = 0; i < COUNT_OF(server->listeners); i++) {
        if (server->listeners[i] >= 0) close(server->listeners[i]);
        server->listeners[i] = -1;
    }
    if (server->has_file) unlink(server->name);
    server->has_file = false;
}

static bool share_counters(Server *server) {
    server->counters_descriptor = memfd_create("warpcheck-counters", MFD_CLOEXEC);
    if (server->counters_descriptor < 0 || ftruncate(server->counters_descriptor, size_of_counters(server->settings)))
        return false;
    void *counters = mmap(NULL, size_of_counters(server->settings), PROT_READ | PROT_WRITE, MAP_SHARED,
                          server->counters_descriptor, 0);
    if (counters != MAP_FAILED) server->counters = counters;
    return server->counters;
}

bool server_open(Server *server, Reporter *reporter, const Settings *settings) {
    *server = (Server){reporter,
                       settings,
                       .listeners = {-1, -1},
                       .untraced = {&reporter->report},
                       .counters_descriptor = -1,
                       .symbols = symbols_create()};
    return server->symbols && listen_privately(server) && share_counters(server);
}

static void accept_connection(Server *server, int listener) {
    Report *report = &server->reporter->report;
    int descriptor = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return;
    if (descriptor < 0) {
        // Closing it turns the waiting processes away, where they would otherwise hang.
        report_note(report, &report->failures, "cannot serve another process: %s", strerror(errno));
        server_stop_listening(server);
        return;
    }
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool is_accepted = !getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
                       (peer.uid == geteuid() || !peer.uid || is_descendant(peer.pid));
    if (!is_accepted || !ARRAY_PUSH(&server->connections, ((Connection){descriptor, peer.pid}))) close(descriptor);
}

static bool send_reply(const Server *server, int descriptor, Request request, const Text *reply) {
    MessageHeader header = {request, reply->failed ? 0 : reply->length};
    struct iovec parts[] = {{&header, sizeof header}, {reply->bytes, header.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
    if (request == REQUEST_JOIN) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
        *passed =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(passed), &server->counters_descriptor, sizeof(int));
    }
    return sendmsg(descriptor, &message, MSG_NOSIGNAL) == (ssize_t)(sizeof header + header.size);
}

// Gives false when the connection is over. A process waits for each reply, so at most one request is under way.
static bool receive(Server *server, Connection *connection) {
    char block[1 << 16];
    ssize_t size = recv(connection->descriptor, block, sizeof block, MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    Text *received = &connection->received;
    text_append(received, block, size);
    server->reporter->report.out_of_memory |= received->failed;
    MessageHeader header;
    if (received->length < sizeof header) return !received->failed;
    memcpy(&header, received->bytes, sizeof header);
    if (received->failed || header.size > MESSAGE_LIMIT || header.request >= REQUEST_COUNT) return false;
    if (received->length < sizeof header + header.size) return true;

    FieldReader fields = {received->bytes + sizeof header, received->bytes + sizeof header + header.size};
    Text reply = {0};
    serve_request(server, connection->pid, header.request, &fields, &reply);
    bool sent = send_reply(server, connection->descriptor, header.request, &reply);
    text_free(&reply);
    received->length = 0;
    return sent;
}

static void drop(Server *server, Connection *connection) {
    close(connection->descriptor);
    text_free(&connection->received);
    *connection = server->connections.items[--server->connections.count];
}

bool server_step(Server *server, int other, int milliseconds) {
    size_t count = server->connections.count;
    struct pollfd *watched = calloc(count + 3, sizeof *watched);
    if (!watched) return true;
    for (size_t i = 0; i < count; i++) watched[i] = (struct pollfd){server->connections.items[i].descriptor, POLLIN};
    for (size_t i = 0; i < 2; i++) watched[count + i] = (struct pollfd){server->listeners[i], POLLIN};
    watched[count + 2] = (struct pollfd){other, POLLIN};
    poll(watched, count + 3, milliseconds);
    for (size_t i = count; i--;)
        if (watched[i].revents && !receive(server, &server->connections.items[i]))
            drop(server, &server->connections.items[i]);
    for (size_t i = 0; i < 2; i++)
        if (watched[count + i].revents && server->listeners[i] >= 0) accept_connection(server, server->listeners[i]);
    bool other_is_ready = watched[count + 2].revents;
    free(watched);
    return other_is_ready;
}

void server_scan_processes(Server *server) {
    if (server->reporter->options->application_only) return;
    Processes processes = {0};
    descendants_list(&processes);
    ARRAY_EACH (process, &processes) {
        bool has_joined = false;
        ARRAY_EACH (connection, &server->connections) has_joined |= connection->pid == *process;
        if (!has_joined) untraced_scan_process(&server->untraced, *process);
    }
    ARRAY_FREE(&processes);
}

void server_collect(Server *server) {
    ARRAY_EACH (left, &server->provisional) report_add(&server->reporter->report, &left->finding);
    server->provisional.count = 0;
    Report *report = &server->reporter->report;
    report->measured.has_coverage = server->settings->coverage;
    report->measured.has_efficiency = server->settings->efficiency;
    measures_collect(&server->measured, report, server->symbols, server->counters);
    uint64_t *counters = server->counters + RUN_COUNTER_COUNT;
    ARRAY_EACH (counted, &server->counted) {
        counted->finding->count += __atomic_exchange_n(&counters[FINDING_REPEATS], 0, __ATOMIC_RELAXED);
        if (counted->takes_maps) {
            counted->finding->extent.block_map |= __atomic_load_n(&counters[FINDING_BLOCK_MAP], __ATOMIC_RELAXED);
            counted->finding->extent.thread_map |= __atomic_load_n(&counters[FINDING_THREAD_MAP], __ATOMIC_RELAXED);
        }
        counters += FINDING_COUNTER_COUNT;
    }
}

void server_close(Server *server) {
    while (server->connections.count) drop(server, server->connections.items);
    ARRAY_FREE(&server->connections);
    ARRAY_FREE(&server->counted);
    ARRAY_FREE(&server->provisional);
    ARRAY_FREE(&server->stopping.outsiders);
    measured_functions_free(&server->measured);
    recent_errors_free(&server->recent);
    server_stop_listening(server);
    untraced_free(&server->untraced);
    if (server->counters_descriptor >= 0) close(server->counters_descriptor);
    if (server->counters) munmap((void *)server->counters, size_of_counters(server->settings));
    if (server->symbols) symbols_free(server->symbols);
}
