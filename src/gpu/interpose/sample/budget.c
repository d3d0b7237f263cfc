#include "gpu/interpose/sample/budget.h"

#include "gpu/interpose/sample/order.h"

// Together: 1.7 s, or 9% of the run.
static const struct {
    uint64_t fixed, divisor;
} allowances[ACCOUNT_COUNT] = {
    [ACCOUNT_SAMPLES] = {1300 * MILLISECONDS, 20},
    [ACCOUNT_REPEATS] = {50 * MILLISECONDS, 50},
    [ACCOUNT_POISON] = {250 * MILLISECONDS, 100},
    [ACCOUNT_SCANS] = {100 * MILLISECONDS, 100},
};

static uint64_t began, spent[ACCOUNT_COUNT];

__attribute__((constructor)) static void begin(void) { began = monotonic_nanoseconds(); }

uint64_t budget_left(Account account) {
    if (settings()->sample == SAMPLE_ALL) return INT64_MAX;
    uint64_t share = (monotonic_nanoseconds() - began) / allowances[account].divisor;
    uint64_t allowed = max_u64(allowances[account].fixed, share);
    return allowed - min_u64(allowed, __atomic_load_n(&spent[account], __ATOMIC_RELAXED));
}

void budget_spend(Account account, uint64_t nanoseconds) {
    __atomic_add_fetch(&spent[account], nanoseconds, __ATOMIC_RELAXED);
}

uint64_t budget_longest_drain(Account account) {
    static const uint64_t if_it_ends = 5000 * MILLISECONDS, if_it_may_not = 500 * MILLISECONDS;
    if (!order_may_wait_for_host() || settings()->sample == SAMPLE_ALL) return if_it_ends;
    return max_u64(min_u64(budget_left(account) / 2, if_it_may_not), MILLISECONDS);
}

bool budget_drain(Account account, void *stream, uint64_t most) {
    enum { COST_DIVISOR = 16 };
    uint64_t start = monotonic_nanoseconds();
    bool is_drained = order_drain(stream, most);
    budget_spend(account, (monotonic_nanoseconds() - start) / (is_drained ? COST_DIVISOR : 1));
    return is_drained;
}
