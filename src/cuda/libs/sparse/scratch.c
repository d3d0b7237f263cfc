// Memory that is freed together.
#include "cuda/libs/sparse/sparse.h"

void *scratch_take(Scratch *scratch, int64_t count, size_t size) {
    void *memory = calloc(count ?: 1, size);
    if (memory && ARRAY_PUSH(scratch, memory)) return memory;
    free(memory);
    return NULL;
}

void scratch_free(Scratch *scratch) {
    ARRAY_EACH (memory, scratch) free(*memory);
    ARRAY_FREE(scratch);
}
