// PTX with any debug information, made into a symbol file.
#include "debugger/symbols/symbol_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    PtxModule *module = ptx_parse("input", (const char *)data, size, &(PtxError){0});
    if (!module) return 0;
    SymbolFile file = {module, CODE_START, "input.ptx"};
    Text elf = {0};
    if (!symbol_file_build(&file, &elf)) abort();
    ARRAY_EACH (range, &file.functions)
        if (symbol_file_function_at(&file, range->end - 1) != range) abort();
    text_free(&elf);
    symbol_file_free(&file);
    ptx_module_free(module);
    return 0;
}
