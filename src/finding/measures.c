#include "finding/measures.h"

#include "finding/wire.h"

void measures_put(Text *records, MeasureKind kind, uint64_t counter, uint64_t detail, const SourcePoint *frames,
                  size_t frame_count) {
    put_number(records, kind);
    put_number(records, counter);
    put_number(records, detail);
    put_number(records, frame_count);
    for (size_t i = 0; i < frame_count; i++) source_point_put(records, &frames[i]);
}

uint64_t *measures_send(const char *function, size_t counters, Text *records) {
    Text fields = {.failed = records->failed}, reply = {0};
    put_string(&fields, function);
    put_number(&fields, counters);
    text_append(&fields, text_string(records), records->length);
    if (fields.length > MESSAGE_LIMIT)
        finding_unchecked("the coverage and the costs of %s, which is too large", symbol_display_name(function));
    else if (fields.failed)
        finding_our_failure("no memory to measure %s", symbol_display_name(function));
    channel_call(REQUEST_MEASURES, &fields, &reply);
    FieldReader reader = fields_read(&reply);
    uint64_t first = take_number(&reader);
    text_free(&fields);
    text_free(&reply);
    text_free(records);
    return first ? channel_counters() + first : NULL;
}
