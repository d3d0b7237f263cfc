// What the table of entry points says of a call.
#include "cuda/api/api.h"
#include "cuda/api/entry_lists.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define X(index, symbol, ...) #symbol,
static const char *const symbols[] = {CUDA_ENTRIES(X) LIBRARY_ENTRIES(X)};
#undef X

// The audit module bisects them.
static void cudas_symbols_are_sorted(UNUSED void **state) {
    for (size_t i = 1; i < CUDA_ENTRY_COUNT; i++) assert_true(strcmp(symbols[i - 1], symbols[i]) <= 0);
}

static const ApiEntry *entry_of(const char *wanted) {
    size_t index = 0;
    while (index < API_ENTRY_COUNT && strcmp(symbols[index], wanted) != 0) index++;
    assert_true(index < API_ENTRY_COUNT);
    return &api_entries[index];
}

static void every_form_of_a_call_has_its_name_and_traits(UNUSED void **state) {
    static const struct {
        const char *symbol, *name;
        unsigned traits;
    } calls[] = {
        {"cuMemcpyHtoD_v2", "cuMemcpyHtoD", CALL_DRIVER | CALL_COPIES | CALL_WAITS},
        {"cuMemcpyHtoD", "cuMemcpyHtoD", CALL_DRIVER | CALL_COPIES | CALL_WAITS},
        {"cuMemcpyHtoDAsync_v2_ptsz", "cuMemcpyHtoDAsync", CALL_DRIVER | CALL_COPIES | CALL_PER_THREAD},
        {"cuCtxDestroy_v2", "cuCtxDestroy", CALL_DRIVER | CALL_ENDS_CONTEXT},
        {"cuCtxSynchronize", "cuCtxSynchronize", CALL_DRIVER | CALL_WAITS},
        {"cuGraphicsResourceGetMappedPointer_v2", "cuGraphicsResourceGetMappedPointer", CALL_DRIVER | CALL_MAPS_MEMORY},
        {"cudaMemcpyToSymbol", "cudaMemcpyToSymbol", CALL_RUNTIME | CALL_COPIES | CALL_SYMBOL},
        {"cudaThreadExit", "cudaThreadExit", CALL_RUNTIME | CALL_ENDS_CONTEXT},
        {"__cudaLaunchKernel", "the <<<>>> launch", CALL_RUNTIME | CALL_LAUNCHES},
        {"cublasSgemm_v2", "cublasSgemm", 0},
        {"cublasSgemm_v2_64", "cublasSgemm", CALL_WIDE},
        {"cublasSgemm", "cublasSgemm", CALL_RETIRED},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const ApiEntry *entry = entry_of(calls[i].symbol);
        assert_string_equal(entry->name, calls[i].name);
        assert_int_equal(entry->traits, calls[i].traits);
        assert_ptr_equal(api_entry_named(entry->name), entry);
    }
}

static void other_names_have_no_traits_but_the_runtimes(UNUSED void **state) {
    assert_true(api_call_has(entry_of("cudaDeviceReset")->name, CALL_ENDS_CONTEXT | CALL_COPIES));
    assert_false(api_call_has("cudaFutureReset", CALL_ENDS_CONTEXT));
    assert_true(api_call_has("cudaFutureReset", CALL_RUNTIME));
    assert_false(api_call_has("free in a kernel", CALL_RUNTIME | CALL_FREES));
    assert_false(api_call_has(NULL, CALL_RUNTIME));
}

static void calls_are_found_by_name(UNUSED void **state) {
    bool is_known;
    assert_ptr_equal(api_find_driver_call("cuMemcpyHtoD", 12000, true, &is_known), entry_of("cuMemcpyHtoD_v2_ptds"));
    assert_ptr_equal(api_find_driver_call("cuCtxCreate", 12000, true, &is_known), entry_of("cuCtxCreate_v3"));
    assert_true(!api_find_driver_call("cuGraphLaunch", 9000, false, &is_known) && is_known);
    assert_true(!api_find_driver_call("cudaFree", 13000, false, &is_known) && !is_known);
    assert_ptr_equal(api_find_runtime_call("cudaMemcpy_ptds"), entry_of("cudaMemcpy"));
    assert_null(api_find_runtime_call("cudaMemc"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cudas_symbols_are_sorted),
        cmocka_unit_test(every_form_of_a_call_has_its_name_and_traits),
        cmocka_unit_test(other_names_have_no_traits_but_the_runtimes),
        cmocka_unit_test(calls_are_found_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
