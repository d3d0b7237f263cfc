#include "cuda/libs/rtc_sources.h"

#include "base/map.h"
#include "engine/coverage.h"
#include "finding/wire.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map programs; // for each handle, a Text of fields: each string's name, and then its text

void rtc_sources_begin(uint64_t program, const uint64_t *arguments) {
    if (!settings()->coverage) return;
    const char *text = (const char *)arguments[1], *name = (const char *)arguments[2];
    const char *const *headers = (const char *const *)arguments[4], *const *names = (const char *const *)arguments[5];
    Text *fields = calloc(1, sizeof *fields);
    pthread_mutex_lock(&lock);
    bool is_kept = fields && map_put(&programs, program, fields);
    pthread_mutex_unlock(&lock);
    if (!is_kept) {
        free(fields);
        finding_our_failure("no memory to follow a run-time compilation");
        return;
    }
    put_string(fields, name && *name ? name : "default_program");
    put_string(fields, text);
    for (int i = 0; i < (int)arguments[3]; i++) {
        put_string(fields, names[i]);
        put_string(fields, headers[i]);
    }
}

static Text *find(uint64_t program, bool forgets) {
    pthread_mutex_lock(&lock);
    Text *fields = forgets ? map_remove(&programs, program) : map_get(&programs, program);
    pthread_mutex_unlock(&lock);
    return fields;
}

bool rtc_sources_are_kept(uint64_t program) { return find(program, false); }

void rtc_sources_compiled(uint64_t program, const char *ptx) {
    for (FieldReader reader = fields_read(find(program, false)); reader.next < reader.end && !reader.failed;) {
        const char *name = take_string(&reader), *text = take_string(&reader);
        if (name && text) coverage_add_source(ptx, name, text);
    }
}

void rtc_sources_end(uint64_t program) {
    Text *fields = find(program, true);
    if (fields) text_free(fields);
    free(fields);
}
