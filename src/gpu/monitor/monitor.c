#include "gpu/monitor/monitor.h"

#include "base/clock.h"
#include "gpu/monitor/host_map.h"
#include "gpu/monitor/requests.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// In nanoseconds. The thread spins just after a request, polls often while launches keep coming, and otherwise seldom.
enum {
    SPIN_FOR = 200 * 1000,
    BUSY_POLL = 40 * 1000,
    BUSY_FOR = 200 * 1000 * 1000,
    IDLE_POLL = 2 * 1000 * 1000,
};

// In case the program never waits for its kernel, faults are reported once requests have ceased, or have gone on for
// long. Both are measured in our own work, so that a busy machine does not cut a count short.
enum { QUIET_FOR = 300 * 1000 * 1000, LONGEST_POLL = 2 * IDLE_POLL, MAX_BUSY_POLLS = 1 << 18 };
// A kernel that goes wrong slowly and for ever must be reported too.
static const uint64_t longest_delay = 60 * 1000000000ull;

static MonitorClient *clients;
static uint32_t launches;
static bool is_idle;

static uint32_t tag_of(const uint64_t *word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE) >> 32; }

static bool has_request(const CheckMailbox *mailbox) {
    uint32_t tag = tag_of(&mailbox->request[COUNT_OF(mailbox->request) - 1]);
    if (!tag || tag == tag_of(mailbox->reply)) return false;
    for (size_t i = 0; i < COUNT_OF(mailbox->request); i++)
        if (tag_of(&mailbox->request[i]) != tag) return false;
    return true;
}

static void serve_mailbox(MonitorClient *client, CheckMailbox *mailbox, uint64_t now) {
    uint64_t tag = tag_of(mailbox->request);
    uint32_t words[COUNT_OF(mailbox->request)];
    for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = __atomic_load_n(&mailbox->request[i], __ATOMIC_RELAXED);
    CheckRequest request;
    memcpy(&request, words, sizeof request);
    Bounds reply = check_request_serve(&request, __atomic_load_n(&client->owner, __ATOMIC_ACQUIRE), now);
    __atomic_store_n(&client->has_replied, true, __ATOMIC_RELEASE);
    if (reply.low == REPLY_MUTE) __atomic_store_n(&client->has_muted, true, __ATOMIC_RELEASE);
    memcpy(words, &reply, sizeof reply);
    for (size_t i = 0; i < COUNT_OF(mailbox->reply); i++)
        __atomic_store_n(&mailbox->reply[i], tag << 32 | words[i], __ATOMIC_RELEASE);
}

static bool serve_client(MonitorClient *client) {
    CheckMailbox *mailboxes = client->state.mailboxes;
    uint64_t asked = 0;
    for (unsigned i = 0; i < MAILBOX_COUNT; i++) asked |= (uint64_t)has_request(&mailboxes[i]) << i;
    for (uint64_t rest = asked, now = asked ? monotonic_nanoseconds() : 0; rest; rest &= rest - 1)
        serve_mailbox(client, &mailboxes[__builtin_ctzll(rest)], now);
    return asked;
}

void monitor_clear(MonitorClient *client) {
    for (CheckMailbox *mailbox = client->state.mailboxes; mailbox < client->state.mailboxes + MAILBOX_COUNT;
         mailbox++) {
        for (size_t i = 0; i < COUNT_OF(mailbox->request); i++)
            __atomic_store_n(&mailbox->request[i], 0, __ATOMIC_RELEASE);
        for (size_t i = 0; i < COUNT_OF(mailbox->reply); i++) __atomic_store_n(&mailbox->reply[i], 0, __ATOMIC_RELEASE);
    }
}

static void pause_for(uint32_t seen, long nanoseconds) {
    __atomic_store_n(&is_idle, nanoseconds == IDLE_POLL, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &launches, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){0, nanoseconds});
    __atomic_store_n(&is_idle, false, __ATOMIC_RELAXED);
}

static void *serve(UNUSED void *unused) {
    prctl(PR_SET_NAME, "warpcheck-gpu");
    prctl(PR_SET_TIMERSLACK, BUSY_POLL / 4);
    uint64_t requested_at = 0, launched_at = 0, polled_at = monotonic_nanoseconds(), clear_at = polled_at, quiet = 0,
             busy_polls = 0;
    for (uint32_t seen = 0;;) {
        uint64_t now = monotonic_nanoseconds();
        for (MonitorClient *client = __atomic_load_n(&clients, __ATOMIC_ACQUIRE); client; client = client->next)
            if (serve_client(client)) requested_at = launched_at = now;
        uint32_t count = __atomic_load_n(&launches, __ATOMIC_RELAXED);
        if (seen != count) launched_at = now;
        seen = count;
        bool is_pending = faults_are_pending(), was_busy = requested_at == now;
        quiet = is_pending && !was_busy ? quiet + min_u64(now - polled_at, LONGEST_POLL) : 0;
        busy_polls = is_pending ? busy_polls + was_busy : 0;
        polled_at = now;
        if (!is_pending) clear_at = now;
        if (now - requested_at < SPIN_FOR) continue;
        if (quiet > QUIET_FOR)
            faults_report();
        else if (busy_polls > MAX_BUSY_POLLS || now - clear_at > longest_delay)
            faults_report_unfinished();
        pause_for(seen, now - launched_at < BUSY_FOR ? BUSY_POLL : IDLE_POLL);
    }
    return NULL;
}

// The program's signals are not for us; our own crashes are.
static bool start_thread(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool is_started = !pthread_create(&thread, NULL, serve, NULL) && !pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_started;
}

bool monitor_watch(MonitorClient *client) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool is_running = clients || start_thread();
    client->next = clients;
    if (is_running) __atomic_store_n(&clients, client, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return is_running;
}

void monitor_expect_requests(void) {
    __atomic_add_fetch(&launches, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&is_idle, __ATOMIC_SEQ_CST)) syscall(SYS_futex, &launches, FUTEX_WAKE_PRIVATE, 1);
}
