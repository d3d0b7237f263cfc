// Lets gdb stop at each finding under --host. The library for a real GPU has this file too, and no other of this layer.
#include "finding/finding.h"
#include "finding/settings.h"

// gdb keeps a breakpoint here.
__attribute__((visibility("default"))) void warpcheck_found(const char *severity, const char *message,
                                                            const char *kind);
NOINLINE void warpcheck_found(const char *severity, const char *message, const char *kind) {
    __asm__("" : : "r"(severity), "r"(message), "r"(kind) : "memory"); // no instruction; it keeps the call
}

static void show_to_gdb(const Finding *finding) {
    warpcheck_found(severity_names[finding->severity], text_string(&finding->message), kind_names[finding->kind]);
}

__attribute__((constructor)) static void observe(void) {
    if (settings()->debug_host) finding_observe(show_to_gdb);
}
