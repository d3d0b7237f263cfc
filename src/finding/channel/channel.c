#include "finding/channel.h"

#include "base/array.h"
#include "finding/crash.h"
#include "finding/signals.h"
#include "finding/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    char name[CHANNEL_NAME_BYTES]; // empty when there is no launcher
    int descriptor;
    ino_t inode; // tells our socket from a file that has taken its number
    pid_t owner; // the process that made the connection
    Text settings;
    uint64_t *counters;
} channel = {.lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};

__attribute__((section(VARIABLES_SECTION), used)) static char **volatile inherited;

const char *run_variable(const char *name) {
    size_t length = strlen(name);
    for (char **each = inherited; each && *each; each++)
        if (!strncmp(*each, name, length) && (*each)[length] == '=') return *each + length + 1;
    return getenv(name);
}

static bool descriptor_is_ours(void) {
    struct stat status;
    return fstat(channel.descriptor, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == channel.inode;
}

static void disconnect(void) {
    if (descriptor_is_ours()) close(channel.descriptor);
    channel.descriptor = -1;
}

static bool connect_to(int descriptor, bool is_abstract) {
    struct sockaddr_un address = {AF_UNIX};
    size_t length = strlen(channel.name);
    memcpy(address.sun_path + is_abstract, channel.name, length);
    return !TEMP_FAILURE_RETRY(
        connect(descriptor, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length));
}

static bool peer_is_trusted(int descriptor) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return !getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) && (peer.uid == geteuid() || !peer.uid);
}

static int new_connection(void) {
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    bool connected = (connect_to(descriptor, true) || connect_to(descriptor, false)) && peer_is_trusted(descriptor);
    int spare = connected ? fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR) : -1;
    if (connected && spare < 0) return descriptor;
    close(descriptor);
    return spare;
}

static bool ensure_connected(void) {
    if (channel.owner == getpid() && descriptor_is_ours()) return true;
    int descriptor = new_connection();
    disconnect();
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status)) return false;
    channel.descriptor = descriptor;
    channel.inode = status.st_ino;
    channel.owner = getpid();
    return true;
}

static bool send_all(const void *bytes, size_t size) {
    for (const char *next = bytes; size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(channel.descriptor, next, size, MSG_NOSIGNAL));
        if (sent <= 0) return false;
        next += sent;
        size -= sent;
    }
    return true;
}

static void map_counters(int descriptor) {
    struct stat status;
    size_t size = fstat(descriptor, &status) ? 0 : status.st_size;
    void *counters = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (counters != MAP_FAILED) channel.counters = counters;
    close(descriptor);
}

static bool receive_all(void *bytes, size_t size) {
    for (struct iovec rest = {bytes, size}; rest.iov_len;) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
        struct msghdr message = {
            .msg_iov = &rest, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t received = TEMP_FAILURE_RETRY(recvmsg(channel.descriptor, &message, MSG_CMSG_CLOEXEC));
        if (received <= 0) return false;
        struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
        if (passed && passed->cmsg_type == SCM_RIGHTS) map_counters(*(int *)CMSG_DATA(passed));
        rest.iov_base = (char *)rest.iov_base + received;
        rest.iov_len -= received;
    }
    return true;
}

static bool receive_reply(Text *reply, size_t size) {
    if (!size) return true;
    if (!array_grow(&reply->bytes, &reply->capacity, size + 1, 1) || !receive_all(reply->bytes, size)) return false;
    reply->bytes[reply->length = size] = '\0';
    return true;
}

static bool exchange(Request request, const Text *fields, Text *reply) {
    MessageHeader header = {request, fields->length};
    if (!*channel.name || !ensure_connected()) return false;
    if (send_all(&header, sizeof header) && send_all(fields->bytes, fields->length) &&
        receive_all(&header, sizeof header) && receive_reply(reply, header.size))
        return true;
    disconnect();
    return false;
}

// Another thread may have been in the middle of a call. The child holds on to its parent's connection until it needs
// its own, which tells the launcher to wait for it.
static void reset_in_child(void) { pthread_mutex_init(&channel.lock, NULL); }

static void show_unreachable(void) {
    static bool was_shown;
    if (__atomic_exchange_n(&was_shown, true, __ATOMIC_RELAXED)) return;
    dprintf(STDERR_FILENO,
            "warpcheck: process %d cannot reach the launcher, so its findings are lost; in a sandbox, put warpcheck "
            "inside that command\n",
            getpid());
    int descriptor = memfd_create(UNREACHABLE_MARK, MFD_CLOEXEC);
    if (descriptor < 0) return;
    bool is_shown = mmap(NULL, HOST_PAGE, PROT_NONE, MAP_PRIVATE, descriptor, 0) != MAP_FAILED;
    close(descriptor);
    if (is_shown) usleep(UNREACHABLE_MILLISECONDS * 1000);
}

static void join(void) {
    const char *name = run_variable(CHANNEL_VARIABLE);
    if (!name || !*name || !strcmp(name, CHANNEL_NONE) || strlen(name) >= sizeof channel.name) return;
    memcpy(channel.name, name, strlen(name));
    pthread_atfork(NULL, NULL, reset_in_child);
    int saved_errno = errno;
    if (exchange(REQUEST_JOIN, &(Text){0}, &channel.settings) && channel.counters) {
        crash_watch();
    } else {
        channel_report_failure("a process lacked the memory or descriptors to join the run");
        *channel.name = '\0';
    }
    errno = saved_errno;
}

static bool join_run(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, join);
    return *channel.name;
}

const Text *channel_settings(void) { return join_run() ? &channel.settings : NULL; }

uint64_t *channel_counters(void) { return join_run() ? channel.counters : NULL; }

uint64_t *channel_run_counter(RunCounter counter) {
    static uint64_t unshared[RUN_COUNTER_COUNT];
    return (channel_counters() ?: unshared) + counter;
}

bool channel_greet(void) {
    __atomic_store_n(channel_run_counter(RUN_USED_CUDA), 1, __ATOMIC_RELAXED);
    return join_run();
}

bool channel_call(Request request, const Text *fields, Text *reply) {
    if (!join_run() || fields->failed || fields->length > MESSAGE_LIMIT) return false;
    int saved_errno = errno, cancel_state;
    Text dropped = {0};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sigset_t mask = signals_hold();
    pthread_mutex_lock(&channel.lock);
    bool served = exchange(request, fields, reply ? reply : &dropped);
    pthread_mutex_unlock(&channel.lock);
    pthread_setcancelstate(cancel_state, NULL);
    text_free(&dropped);
    signals_release(&mask);
    errno = saved_errno;
    return served;
}

bool channel_report_failure(const char *words) {
    uint64_t size = strlen(words) + 1;
    MessageHeader header = {REQUEST_OUR_FAILURE, sizeof size + size};
    struct iovec parts[] = {{&header, sizeof header}, {&size, sizeof size}, {(void *)words, size}};
    if (!*channel.name) return false;
    int descriptor = new_connection();
    bool is_delivered =
        descriptor >= 0 &&
        sendmsg(descriptor, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_NOSIGNAL) > 0 &&
        TEMP_FAILURE_RETRY(recv(descriptor, &header, sizeof header, 0)) > 0;
    if (descriptor >= 0) close(descriptor);
    if (!is_delivered) show_unreachable();
    return is_delivered;
}
