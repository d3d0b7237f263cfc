#include "check/arithmetic/words.h"

#include <math.h>

static bool is_product_of_matrices(const Birth *birth) {
    return ptx_operation_family(birth->operation) == PTX_FAMILY_MATRIX;
}

// The maths library works out what a function gives outside its domain as x * inf + inf.
static bool is_outside_domain(const Birth *birth) {
    return birth->operation == PTX_OP_FMA && birth->operands[1] == INFINITY && birth->operands[2] == INFINITY;
}

static const char *type_words(PtxType type) {
    return ptx_type_class(type) >= PTX_CLASS_FLOAT ? ptx_type_name(type) : "integers";
}

void birth_describe_value(Text *text, const Birth *birth) {
    static const char *const values[] = {[FAULT_NAN] = "a NaN",
                                         [FAULT_INFINITY] = "an infinity",
                                         [FAULT_QUOTIENT] = "the result of an integer division by zero",
                                         [FAULT_INDEX] = "a 32-bit index that has wrapped"};
    text_printf(text, "%s", values[birth->class]);
    if (!birth->site)
        text_printf(text, " that %s makes", birth->shape.kernel);
    else if (birth->writer)
        text_printf(text, " from bytes that were written as %s", type_words(birth->written_as));
    else if (birth->operation == PTX_OP_CVT)
        text_printf(text, " from a narrowing to %s", ptx_type_name(birth->type));
    else if (birth->class <= FAULT_INFINITY)
        text_printf(text, " that is made here");
}

static void print_number(Text *text, const Birth *birth, long double number) {
    if (isnan(number))
        text_printf(text, "nan");
    else
        text_printf(text, birth->class > FAULT_INFINITY ? "%.0Lf" : "%Lg", number);
}

static void print_operands(Text *text, const Birth *birth, const char *const *separators) {
    for (unsigned i = 0; i < birth->operand_count && i < FAULT_OPERANDS; i++) {
        if (i) text_printf(text, "%s", separators[i - 1]);
        print_number(text, birth, birth->operands[i]);
    }
}

static void print_routine(Text *text, const Birth *birth) {
    for (const char *at = birth->routine; *at; at++) {
        if (*at == '$' && at[1] >= 'x' && at[1] <= 'z')
            print_number(text, birth, birth->operands[*++at - 'x']);
        else
            text_printf(text, "%c", *at);
    }
}

void birth_describe_operation(Text *text, const Birth *birth) {
    static const char *const signs[PTX_OP_COUNT][FAULT_OPERANDS - 1] = {
        [PTX_OP_ADD] = {" + "}, [PTX_OP_SUB] = {" - "},  [PTX_OP_MUL] = {" * "},        [PTX_OP_DIV] = {" / "},
        [PTX_OP_REM] = {" % "}, [PTX_OP_SHL] = {" << "}, [PTX_OP_FMA] = {" * ", " + "}, [PTX_OP_MAD] = {" * ", " + "}};
    static const char *const commas[] = {", ", ", "};
    if (!birth->site) {
        text_printf(text, "%s, on operands that %s,", birth->shape.kernel,
                    birth->operand_count ? "hold an infinity or a mask but no NaN" : "are all finite");
    } else if (birth->writer) {
        text_printf(text, "0x%llx, read as %s,", (unsigned long long)birth->operands[0], ptx_type_name(birth->type));
    } else if (is_product_of_matrices(birth)) {
        text_printf(text, "a product of matrices, summed in %s,", ptx_type_name(birth->type));
    } else if (birth->routine) {
        print_routine(text, birth);
    } else if (is_outside_domain(birth)) {
        text_printf(text, "the logarithm of ");
        print_number(text, birth, birth->operands[0]);
    } else if (birth->operation == PTX_OP_CVT) {
        print_operands(text, birth, commas);
        text_printf(text, " as %s", ptx_type_name(birth->type));
    } else if (signs[birth->operation][0]) {
        print_operands(text, birth, signs[birth->operation]);
    } else {
        text_printf(text, "%s(", ptx_operation_name(birth->operation));
        print_operands(text, birth, commas);
        text_printf(text, ")");
    }
    // The compiler may have folded a sign or a factor into the constant.
    text_printf(text, birth->routine ? " leads to " : " gives ");
    print_number(text, birth, birth->result);
    if (!birth->site && birth->type) text_printf(text, " in %s", ptx_type_name(birth->type));
}

const char *birth_hint(const Birth *birth) {
    if (birth->class == FAULT_INDEX) return "widen an operand before the arithmetic, as in (size_t)row * width";
    if (birth->class == FAULT_QUOTIENT) return "a GPU does not trap on this, and gives garbage; test the divisor first";
    if (!birth->site && !birth->operand_count)
        return "look for a zero divisor, an argument outside the domain, or a result that is too large for its type";
    if (birth->writer)
        return "the buffer still holds the earlier data; write it anew, or read it as the type that it has";
    if (birth->operation == PTX_OP_CVT || is_product_of_matrices(birth))
        return "scale or clamp the values, or keep them in a wider type";
    if (birth->routine || is_outside_domain(birth))
        return "keep the arguments where the function has a finite result, as in logf(fmaxf(p, 1e-30f))";
    switch (birth->operation) {
    case PTX_OP_DIV:
    case PTX_OP_RCP: return "test the divisor, or keep it away from zero";
    case PTX_OP_SQRT:
    case PTX_OP_RSQRT:
    case PTX_OP_LG2: return "rounding can take an argument to zero or below; clamp it, or add an epsilon";
    default: break;
    }
    return birth->class == FAULT_NAN
               ? "an infinity meets a zero or another infinity; if it is a mask, see to the case in which all is masked"
               : "the result is too large for its type; scale the operands, or subtract the maximum before an "
                 "exponential";
}
