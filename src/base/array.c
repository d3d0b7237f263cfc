#include "base/array.h"

#include <string.h>

bool array_grow(void *items_field, size_t *capacity, size_t needed, size_t item_size) {
    // Larger blocks miss malloc's cache for each thread, and cost several times as much.
    enum { FIRST_ITEMS = 8, FIRST_BYTES = 1000 };
    size_t larger = max_u64(needed, *capacity ? *capacity * 2 : min_u64(FIRST_ITEMS, FIRST_BYTES / item_size));
    void *items;
    memcpy(&items, items_field, sizeof items);
    items = reallocarray(items, larger, item_size);
    if (!items) return false;
    memcpy(items_field, &items, sizeof items);
    *capacity = larger;
    return true;
}
