#include "finding/stack/paths.h"

#include "base/arena.h"
#include "base/map.h"
#include "host/x86_64/process.h"

enum { MAX_RIVALS = 64, WORDS_BELOW = 2 }; // the innermost frame's own two

typedef struct PathWord {
    uint16_t place, low_bits; // a rival is nearly always told by those, before a word that it does not vouch for
} PathWord;

typedef struct CallPath {
    struct CallPath *rival; // one that starts alike
    uint64_t hash;          // of all its words
    HostStack stack;
    uint16_t count, rivals;
    PathWord words[];
} CallPath;

static Map paths;
static Arena memory;

static const uint64_t *lowest_word(uint64_t sp) { return (const uint64_t *)sp - WORDS_BELOW; }
static uint64_t add_word(uint64_t hash, uint64_t word) {
    return ((hash << 29 | hash >> 35) + word) * 0x9e3779b97f4a7c15;
}

__attribute__((no_sanitize("address"))) static uint64_t key_of(uint64_t sp) {
    return hash_mix(sp, *host_return_address_slot(sp));
}

__attribute__((no_sanitize("address"))) void paths_add(uint64_t sp, const PathWords *words, HostStack stack) {
    CallPath *rival = map_get(&paths, key_of(sp));
    if (!stack || (rival && rival->rivals == MAX_RIVALS)) return;
    for (size_t i = 0; i < words->count; i++)
        if (((uintptr_t)words->at[i] - (uintptr_t)lowest_word(sp)) / sizeof(uint64_t) > UINT16_MAX) return;
    CallPath *path = arena_alloc(&memory, 1, sizeof *path + words->count * sizeof *path->words);
    if (!path) return;
    *path = (CallPath){rival, 0, stack, words->count, rival ? rival->rivals + 1 : 0};
    for (size_t i = 0; i < words->count; i++) {
        path->words[i] = (PathWord){words->at[i] - lowest_word(sp), (uint16_t)*words->at[i]};
        path->hash = add_word(path->hash, *words->at[i]);
    }
    UNUSED bool is_kept = map_put(&paths, key_of(sp), path);
}

__attribute__((no_sanitize("address"))) static bool is_live(const CallPath *path, const uint64_t *lowest) {
    uint64_t hash = 0;
    for (const PathWord *word = path->words; word < path->words + path->count; word++) {
        if ((uint16_t)lowest[word->place] != word->low_bits) return false;
        hash = add_word(hash, lowest[word->place]);
    }
    return hash == path->hash;
}

HostStack paths_find(uint64_t sp) {
    for (const CallPath *path = map_get(&paths, key_of(sp)); path; path = path->rival)
        if (is_live(path, lowest_word(sp))) return path->stack;
    return 0;
}

void paths_forget(void) {
    map_free(&paths);
    arena_free(&memory);
}
