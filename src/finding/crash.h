// Tells a crash in our own code from one in the program's.
#pragma once

#include <signal.h>

// For a handler of a fatal signal. If our code caused it, tells the launcher so, and the run ends with status 125.
void crash_claim_if_ours(int number, const siginfo_t *info, const void *context);

// Installs such a handler for each signal of a crash that has none. The channel does so when it joins the run.
void crash_watch(void);

// Has this called if the program aborts of its own accord. A later call replaces it.
void crash_before_abort(void (*last_words)(void));
