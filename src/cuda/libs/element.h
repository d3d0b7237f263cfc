// The types of the elements of vectors and matrices.
#pragma once

#include "ptx/syntax.h"

#include <complex.h>
#include <library_types.h>

typedef double complex Number; // holds any element exactly

typedef struct ElementType {
    cudaDataType id;
    const char *name;
    char letter; // in the names of routines, and in tables of types
    unsigned size;
    PtxType real_type; // of its parts, if they can be NaNs
    bool is_complex, is_integer;
} ElementType;

// Each gives NULL if there is none.
const ElementType *element_type_of(int id);
const ElementType *element_type_lettered(char letter);

const ElementType *element_real_type(const ElementType *type);

Number element_load(const ElementType *type, const void *elements, int64_t index);
void element_store(const ElementType *type, void *elements, int64_t index, Number value); // integers and FP8 saturate
// Converts consecutive elements, quickly where one type is float. The two sides do not overlap.
void element_convert(const ElementType *to_type, void *to, const ElementType *from_type, const void *from,
                     size_t count);
