#include "gpu/monitor/tensor_twins.h"

#include <pthread.h>
#include <string.h>

enum { SET_COUNT = 1 << 12, WAYS = 4 };

typedef struct MapTwin {
    uint64_t key;
    TensorMap ours;
} MapTwin;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MapTwin sets[SET_COUNT][WAYS]; // each with its latest first

uint64_t tensor_map_key(const void *theirs) {
    uint64_t words[TENSOR_MAP_BYTES / sizeof(uint64_t)], key = 0;
    memcpy(words, theirs, sizeof words);
    words[1] &= ~(uint64_t)MAP_PATCHED_BIT;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        key = (key ^ words[i]) * MAP_HASH;
        key ^= key >> 32;
    }
    return key >> 2 | MAP_KEY_MARK;
}

void tensor_twin_keep(uint64_t key, const TensorMap *ours) {
    pthread_mutex_lock(&lock);
    MapTwin *set = sets[key % SET_COUNT];
    size_t way = 0;
    while (way + 1 < WAYS && set[way].key != key) way++;
    memmove(set + 1, set, way * sizeof *set);
    set[0] = (MapTwin){key, *ours};
    pthread_mutex_unlock(&lock);
}

bool tensor_twin_find(uint64_t key, uint64_t mask, TensorMap *ours) {
    pthread_mutex_lock(&lock);
    const MapTwin *set = sets[key % SET_COUNT], *found = NULL;
    for (size_t way = WAYS; way--;)
        if (set[way].key && !((set[way].key ^ key) & mask)) found = &set[way];
    if (found) *ours = found->ours;
    pthread_mutex_unlock(&lock);
    return found;
}
