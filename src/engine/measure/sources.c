#include "engine/measure/sources.h"

#include "base/arena.h"
#include "base/map.h"
#include "engine/coverage.h"
#include "finding/wire.h"

#include <pthread.h>
#include <string.h>

typedef struct StringSource {
    struct StringSource *next; // of the same PTX
    const char *name, *text;
    const char *path; // once the launcher has been asked
} StringSource;

// A module may be loaded at any later time, so nothing here is freed.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map sources; // the first StringSource, by the hash of the PTX
static Arena arena;

static const char *keep(const char *text) { return arena_string(&arena, text, strlen(text)); }

// The compiler puts a folder before a relative name. The longest name that fits wins.
static StringSource *find_locked(uint64_t key, const char *path) {
    StringSource *found = NULL;
    for (StringSource *source = map_get(&sources, key); source; source = source->next) {
        size_t length = strlen(source->name);
        const char *tail = path + strlen(path) - min_u64(length, strlen(path));
        if (!strcmp(tail, source->name) && (tail == path || tail[-1] == '/') &&
            (!found || length > strlen(found->name)))
            found = source;
    }
    return found;
}

void coverage_add_source(const char *ptx, const char *name, const char *text) {
    if (!strstr(ptx, name)) return;
    uint64_t key = hash_bytes(0, ptx, strlen(ptx));
    pthread_mutex_lock(&lock);
    StringSource made = {map_get(&sources, key), keep(name), keep(text)};
    StringSource *kept = made.name && made.text ? arena_copy(&arena, &made, sizeof made) : NULL;
    bool is_kept = kept && map_put(&sources, key, kept);
    pthread_mutex_unlock(&lock);
    if (!is_kept) finding_our_failure("no memory to keep the source of %s", name);
}

static const char *ask_for_file(const char *path, const char *text) {
    Text fields = {0}, reply = {0};
    put_string(&fields, NULL);
    put_string(&fields, path);
    put_string(&fields, text);
    channel_call(REQUEST_MEASURES, &fields, &reply);
    FieldReader reader = fields_read(&reply);
    const char *file = keep(take_string(&reader) ?: path);
    text_free(&fields);
    text_free(&reply);
    return file;
}

uint64_t sources_key(const PtxModule *module) {
    pthread_mutex_lock(&lock);
    bool has_any = sources.count;
    pthread_mutex_unlock(&lock);
    return has_any ? hash_bytes(0, module->text, strnlen(module->text, module->text_size)) : 0;
}

const char *sources_path(uint64_t key, const char *path) {
    if (!key || !path) return path;
    pthread_mutex_lock(&lock);
    StringSource *source = find_locked(key, path);
    if (source && !source->path) source->path = ask_for_file(path, source->text);
    if (source && source->path) path = source->path;
    pthread_mutex_unlock(&lock);
    return path;
}
