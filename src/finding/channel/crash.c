#include "finding/crash.h"

#include "finding/wire.h"
#include "host/x86_64/process.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { FRAMES_SEARCHED = 32 };

static Dl_info place_of(const void *address) {
    Dl_info place = {0};
    dladdr(address, &place);
    return place;
}

static bool in_libc(Dl_info place) { return place.dli_fname && strstr(place.dli_fname, "/libc.so"); }

// We pass the program's own allocations on, so a crash in the allocator is most likely from a heap that it damaged.
static bool is_allocator(Dl_info place) {
    return place.dli_sname && (strstr(place.dli_sname, "alloc") || strstr(place.dli_sname, "free"));
}

// The innermost frame that is not libc's, or NULL.
static const void *crashing_frame(const void *interrupted) {
    if (!in_libc(place_of(interrupted))) return interrupted;
    void *frames[FRAMES_SEARCHED];
    int count = backtrace(frames, FRAMES_SEARCHED), index = 0;
    while (index < count && frames[index] != interrupted) index++;
    for (; index < count && in_libc(place_of(frames[index])); index++)
        if (is_allocator(place_of(frames[index]))) return NULL;
    return index < count ? frames[index] : NULL;
}

void crash_claim_if_ours(int number, const siginfo_t *info, const void *context) {
    if (info->si_code <= 0 && (number != SIGABRT || info->si_pid != getpid())) return;
    const char *address = crashing_frame(host_interrupted_at(context));
    Dl_info place = place_of(address);
    if (!address || place.dli_fbase != place_of(crash_claim_if_ours).dli_fbase) return;
    char words[256];
    snprintf(words, sizeof words, "it crashed (%s) at %s+%#tx; this is a bug in warpcheck", strsignal(number),
             basename(place.dli_fname), address - (const char *)place.dli_fbase);
    channel_report_failure(words);
}

static void (*before_abort)(void);

void crash_before_abort(void (*last_words)(void)) { __atomic_store_n(&before_abort, last_words, __ATOMIC_RELEASE); }

// Neither we nor the allocator may be in the middle of anything.
static bool program_aborts(int number, const siginfo_t *info, const void *context) {
    const void *address =
        number == SIGABRT && info->si_pid == getpid() ? crashing_frame(host_interrupted_at(context)) : NULL;
    return address && place_of(address).dli_fbase != place_of(crash_claim_if_ours).dli_fbase;
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    if (info && context) crash_claim_if_ours(number, info, context);
    void (*last_words)(void) = __atomic_load_n(&before_abort, __ATOMIC_ACQUIRE);
    if (last_words && info && context && program_aborts(number, info, context)) last_words();
    signal(number, SIG_DFL);
    raise(number);
}

void crash_watch(void) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    struct sigaction ours = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK}, present;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (!sigaction(fatal[i], NULL, &present) && present.sa_handler == SIG_DFL) sigaction(fatal[i], &ours, NULL);
}
