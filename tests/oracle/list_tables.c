// Prints the tables, a row to a line, for the scripts that derive the oracle's cases and docs/reference/support.md.
#include "cuda/api/api.h"
#include "cuda/api/entry_lists.h"
#include "engine/instructions/async_matrix/forms.h"
#include "engine/instructions/matrix/matrix.h"
#include "engine/simd/alu.h"
#include "model/toolkit.h"

#include <cuda.h>
#include <stdio.h>

static const char *operand_name(unsigned operand) {
    switch (operand) {
    case OPERAND_FIRST_TYPE: return "first";
    case OPERAND_SECOND_TYPE: return "second";
    case OPERAND_LAST_TYPE: return "last";
    case OPERAND_CARRY: return "carry";
    default: return ptx_type_name(operand);
    }
}

static void list_form(const AluForm *row) {
    printf("form\t%s\t%u", row->spelling, row->outputs);
    for (unsigned i = 0; i < OP_OPERANDS && row->operands[i]; i++) printf("\t%s", operand_name(row->operands[i]));
    printf("\n");
}

int main(void) {
#define X(constant, spelling, bits, class) printf("type\t%s\t%d\n", spelling, bits);
    PTX_TYPES(X)
#undef X
#define X(constant, spelling, family, oldest) printf("operation\t%s\t%s\t%d\n", spelling, #family, oldest);
    PTX_OPERATIONS(X)
#undef X
    for (const AluForm *const *table = alu_tables_baseline; *table; table++)
        for (const AluForm *row = *table; row->spelling; row++) list_form(row);
    for (const MatrixForm *row = matrix_forms; row->spelling; row++)
        printf("matrix\t%s\t%s\n", row->spelling, row->shapes);
    for (const AsyncMatrixForm *row = async_matrix_forms; row->spelling; row++)
        printf("async matrix\t%s\n", row->spelling);
#define X(index, symbol, name, api, needs, traits, since, function) {#symbol, "call\t" name "\t" #api "\t" #function},
    static const char *const calls[][2] = {CUDA_ENTRIES(X)};
#undef X
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i][0][0] != '_') puts(calls[i][1]); // the others are the compiler's
    printf("toolkit\t%d.%d\n", DRIVER_VERSION / 1000, DRIVER_VERSION % 1000 / 10);
    return 0;
}
