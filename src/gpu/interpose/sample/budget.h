// The time that sampling may add to a run: a fixed sum, or a share of the run so far if that is more. Thread-safe.
// What is spent is mostly processor time, so that a busy machine samples as much as an idle one.
#pragma once

#include "base/base.h"
#include "base/clock.h"

typedef enum Account { ACCOUNT_SAMPLES, ACCOUNT_REPEATS, ACCOUNT_POISON, ACCOUNT_SCANS, ACCOUNT_COUNT } Account;

// In nanoseconds. With --sample all there is no end to it.
uint64_t budget_left(Account account);
void budget_spend(Account account, uint64_t nanoseconds);

// The card works while we wait for it, so a wait that ends costs only what the host would have done meanwhile.
bool budget_drain(Account account, void *stream, uint64_t most);
// How long a sample may wait for the work before it.
uint64_t budget_longest_drain(Account account);
