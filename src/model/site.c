// Sites live in chunks that never move, so reading one takes no lock.
#include "model/site.h"

#include "base/arena.h"
#include "base/map.h"

#include <pthread.h>
#include <string.h>

enum { CHUNK_SITES = 1 << 12 };

// Instructions at one position have different sites if they differ in this.
typedef enum SiteKind { SITE_PLAIN, SITE_MOVES_MATRIX, SITE_SETS_UP_BARRIER, SITE_READ_ONLY } SiteKind;

typedef struct SiteRecord {
    const SourcePoint *frames;
    uint64_t key, line_key;
    uint32_t count;
    SiteKind kind;
    Site inner, call; // that it was joined from, or 0
    Site site;
} SiteRecord;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Arena arena;
static Map by_key, strings;
static SiteRecord *chunks[(1 << SITE_BITS) / CHUNK_SITES];
static Site newest;

static const SiteRecord *record_of(Site site) {
    static const SiteRecord none;
    return site ? &chunks[site / CHUNK_SITES][site % CHUNK_SITES] : &none;
}

static const char *intern_string(const char *text) {
    if (!text) return NULL;
    size_t length = strlen(text);
    char *kept = map_get_name(&strings, text, length);
    if (kept) return kept;
    kept = arena_string(&arena, text, length);
    return kept && map_put_name(&strings, kept, length, kept) ? kept : NULL;
}

static Site add(SiteRecord wanted) {
    Site site = newest + 1;
    if (site >> SITE_BITS) return 0;
    SiteRecord **chunk = &chunks[site / CHUNK_SITES];
    if (!*chunk) *chunk = ARENA_NEW(&arena, SiteRecord, CHUNK_SITES);
    SourcePoint *frames = arena_copy(&arena, wanted.frames, wanted.count * sizeof *frames);
    if (!*chunk || !frames) return 0;
    for (size_t i = 0; i < wanted.count; i++) {
        frames[i].file = intern_string(frames[i].file);
        frames[i].function = intern_string(frames[i].function);
    }
    wanted.frames = frames;
    wanted.site = site;
    SiteRecord *record = &(*chunk)[site % CHUNK_SITES];
    *record = wanted;
    return map_put(&by_key, wanted.key, record) ? ++newest : 0;
}

static Site intern(SiteRecord wanted) {
    pthread_mutex_lock(&lock);
    const SiteRecord *known = map_get(&by_key, wanted.key);
    Site site = known ? known->site : add(wanted);
    pthread_mutex_unlock(&lock);
    if (!site) finding_our_failure("no room to note where an instruction is");
    return site;
}

static SiteKind kind_of(const PtxInstruction *instruction) {
    switch (instruction->operation) {
    case PTX_OP_WMMA:
    case PTX_OP_LDMATRIX:
    case PTX_OP_STMATRIX: return SITE_MOVES_MATRIX;
    case PTX_OP_MBARRIER: return ptx_has(instruction, PTX_MOD_INIT) ? SITE_SETS_UP_BARRIER : SITE_PLAIN;
    case PTX_OP_LD: return ptx_has(instruction, PTX_MOD_NC) ? SITE_READ_ONLY : SITE_PLAIN;
    default: return SITE_PLAIN;
    }
}

Site site_of(const PtxFunction *function, const PtxInstruction *instruction) {
    SourcePoint frames[LOCATION_FRAMES];
    SiteRecord wanted = {.frames = frames, .key = kind_of(instruction), .kind = kind_of(instruction)};
    for (const PtxSource *source = instruction->source; source; source = source->inlined_at) {
        // Of a long chain, the outer frames are the ones that the user wrote.
        if (wanted.count == LOCATION_FRAMES) memmove(frames + 1, frames + 2, (--wanted.count - 1) * sizeof *frames);
        frames[wanted.count++] = source->point;
    }
    for (size_t i = 0; i < wanted.count; i++) {
        wanted.line_key = hash_mix(hash_string(wanted.line_key, frames[i].file), frames[i].line);
        wanted.key = hash_mix(hash_string(wanted.key, frames[i].function), frames[i].column);
    }
    if (!wanted.count) {
        frames[wanted.count++] = (SourcePoint){.function = function->name, .ptx_line = instruction->line};
        wanted.line_key = hash_string(instruction->line, function->name);
    }
    wanted.key = hash_mix(wanted.key, wanted.line_key);
    return intern(wanted);
}

Site site_within(Site site, Site call) {
    if (!site || !call) return site ? site : call;
    const SiteRecord *inner = record_of(site), *outer = record_of(call);
    SourcePoint frames[2 * LOCATION_FRAMES];
    memcpy(frames, inner->frames, inner->count * sizeof *frames);
    memcpy(frames + inner->count, outer->frames, outer->count * sizeof *frames);
    size_t count = inner->count + outer->count;
    if (count > LOCATION_FRAMES) {
        memmove(frames + 1, frames + 1 + count - LOCATION_FRAMES, (LOCATION_FRAMES - 1) * sizeof *frames);
        count = LOCATION_FRAMES;
    }
    Site joined = intern((SiteRecord){frames, hash_mix(inner->key, outer->key),
                                      hash_mix(inner->line_key, outer->line_key), count, inner->kind, site, call});
    return joined ? joined : site;
}

size_t site_path(Site site, Site path[MAX_SITE_PATH]) {
    size_t count = 0;
    for (; site; site = record_of(site)->call) {
        if (count == MAX_SITE_PATH) return 0;
        memmove(path + 1, path, count++ * sizeof *path);
        path[0] = record_of(site)->inner ?: site;
    }
    return count;
}

size_t site_frames(Site site, const SourcePoint **frames) {
    *frames = record_of(site)->frames;
    return record_of(site)->count;
}

uint64_t site_line_key(Site site) { return record_of(site)->line_key; }

bool site_moves_matrix(Site site) { return record_of(site)->kind == SITE_MOVES_MATRIX; }
bool site_sets_up_barrier(Site site) { return record_of(site)->kind == SITE_SETS_UP_BARRIER; }
bool site_is_read_only(Site site) { return record_of(site)->kind == SITE_READ_ONLY; }

void finding_at_site(Finding *finding, Role role, Site site, const char *label, ...) {
    if (!site) return;
    Text text = {0};
    va_list arguments;
    va_start(arguments, label);
    if (label) text_vprintf(&text, label, arguments);
    va_end(arguments);
    finding_at_device(finding, role, record_of(site)->frames, record_of(site)->count, "%s", text_string(&text));
    text_free(&text);
}
