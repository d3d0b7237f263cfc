// What the parts of the JSON report's reader and writer share.
#pragma once

#include "launcher/report/json.h"

#include <inttypes.h>

// Gives the array, or NULL once an item is missing, so that running out of memory fails the whole document.
static inline json_t *pushed(json_t *array, json_t *item) {
    if (!json_array_append_new(array, item)) return array;
    json_decref(array);
    return NULL;
}

static inline json_t *unless_zero(uint32_t number) { return number ? json_integer(number) : NULL; }
static inline json_t *hexadecimal(uint64_t number) { return json_sprintf("%016" PRIx64, number); }

// Fields that are absent, or of another type, read as empty.
static inline const char *word_at(json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static inline int64_t number_at(json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static inline uint64_t count_at(json_t *object, const char *key) {
    return number_at(object, key) < 0 ? 0 : number_at(object, key);
}

static inline const char *string_at(Report *report, json_t *object, const char *key, const char *otherwise) {
    const char *text = word_at(object, key);
    return text ? report_string(report, text) : otherwise;
}

static inline uint64_t hexadecimal_at(json_t *object, const char *key) {
    const char *digits = word_at(object, key);
    return digits ? strtoull(digits, NULL, 16) : 0;
}

// json_measured.c: the fields `coverage` and `efficiency`. The first gives the document, or NULL as `pushed` does.
json_t *json_with_measured(json_t *document, const Measured *measured);
void json_read_measured(Report *report, json_t *document);
