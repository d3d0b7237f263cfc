// Keeps versions of the global memory that a launch writes, a chunk at a time, from just before its first write.
#include "base/pages.h"
#include "engine/debug/state.h"
#include "host/x86_64/streaming.h"

#include <string.h>

enum { CHUNK_BYTES = 16 << 10, CHUNK_WORDS = CHUNK_BYTES / WORD_BYTES };
enum { NOTED_PLACES = 1 << 14, MAX_SPARES = 1 << 13, COPY_LOCKS = 251 };

typedef struct ChunkContents {
    uint8_t *data; // NULL if it is all zeros
    bool whole, has_bits;
    struct {
        uint8_t words[CHUNK_WORDS], bits[CHUNK_BYTES];
        Taint taints[CHUNK_WORDS];
    } undefined[]; // as much of one as the flags call for
} ChunkContents;

typedef struct SavedChunk {
    Allocation *allocation;
    uint64_t serial, offset, size;
    ChunkContents *versions[VERSION_COUNT]; // one that is missing equals the first
    bool changed;                           // since `restored`
    bool in_epoch;
} SavedChunk;

// For each chunk that needs no more noting, its key plus `generation`. Workers read it without the lock.
static uint64_t noted[NOTED_PLACES], generation;
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
// Room for data is used again by later launches, since new pages cost more than the copy does.
static struct {
    uint8_t *pages; // for MAX_SPARES chunks, of which the first `used` have been handed out
    size_t used, count;
    uint8_t *items[MAX_SPARES];
} spares;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool is_on;
    ARRAY(SavedChunk *) chunks;
} epoch;
static MemoryVersion restored = VERSION_PRESENT;
static uint8_t zeros[CHUNK_BYTES];

static const uint8_t *data_of(const ChunkContents *kept) { return kept->data ?: zeros; }

static bool is_gone(const SavedChunk *chunk) {
    return chunk->allocation->freed || chunk->allocation->serial != chunk->serial;
}

static size_t word_count(const SavedChunk *chunk) { return round_up(chunk->size, WORD_BYTES) / WORD_BYTES; }

static uint8_t *take_room(void) {
    pthread_mutex_lock(&spares_lock);
    if (!spares.pages) spares.pages = pages_alloc((size_t)MAX_SPARES * CHUNK_BYTES);
    uint8_t *spare = spares.count ? spares.items[--spares.count] : NULL;
    uint8_t *fresh =
        !spare && spares.pages && spares.used < MAX_SPARES ? spares.pages + spares.used++ * CHUNK_BYTES : NULL;
    pthread_mutex_unlock(&spares_lock);
    if (fresh) pages_populate(fresh, CHUNK_BYTES);
    return spare ?: fresh ?: malloc(CHUNK_BYTES);
}

static void drop(SavedChunk *chunk, MemoryVersion version) {
    ChunkContents *contents = chunk->versions[version];
    if (!contents) return;
    chunk->versions[version] = NULL;
    pthread_mutex_lock(&spares_lock);
    if (contents->data && (uintptr_t)contents->data - (uintptr_t)spares.pages < spares.used * CHUNK_BYTES)
        spares.items[spares.count++] = contents->data;
    else
        free(contents->data);
    pthread_mutex_unlock(&spares_lock);
    free(contents);
}

static void keep(SavedChunk *chunk, MemoryVersion version) {
    const Definedness *shadow = chunk->allocation->definedness;
    const uint8_t *data = chunk->allocation->data + chunk->offset;
    bool whole = !shadow || shadow->whole, has_bits = shadow && shadow->bits,
         is_zero = !memcmp(data, zeros, chunk->size);
    drop(chunk, version);
    ChunkContents *kept = malloc(sizeof *kept + (has_bits ? sizeof *kept->undefined : whole ? 0 : CHUNK_WORDS));
    if (kept) *kept = (ChunkContents){is_zero ? NULL : take_room(), whole, has_bits};
    if (!kept || (!is_zero && !kept->data)) {
        free(kept);
        history_lose(HISTORY_NO_MEMORY);
        return;
    }
    chunk->versions[version] = kept;
    if (!is_zero) host_copy_streaming(kept->data, data, chunk->size);
    if (!whole) memcpy(kept->undefined->words, shadow->words + chunk->offset / WORD_BYTES, word_count(chunk));
    if (!has_bits) return;
    memcpy(kept->undefined->bits, shadow->bits + chunk->offset, chunk->size);
    memcpy(kept->undefined->taints, shadow->taints + chunk->offset / WORD_BYTES, word_count(chunk) * sizeof(Taint));
}

static const ChunkContents *contents_of(const SavedChunk *chunk, MemoryVersion version) {
    return is_gone(chunk) ? NULL : chunk->versions[version] ? chunk->versions[version] : chunk->versions[VERSION_FIRST];
}

static void restore(const SavedChunk *chunk, const ChunkContents *kept) {
    memcpy(chunk->allocation->data + chunk->offset, data_of(kept), chunk->size);
    Definedness *shadow = chunk->allocation->definedness;
    if (!shadow || shadow->whole) return;
    definedness_reset(shadow, chunk->offset, chunk->size);
    if (kept->whole)
        definedness_set_range(shadow, chunk->offset, chunk->size);
    else
        memcpy(shadow->words + chunk->offset / WORD_BYTES, kept->undefined->words, word_count(chunk));
    if (!kept->has_bits || !shadow->bits) return;
    memcpy(shadow->bits + chunk->offset, kept->undefined->bits, chunk->size);
    memcpy(shadow->taints + chunk->offset / WORD_BYTES, kept->undefined->taints, word_count(chunk) * sizeof(Taint));
}

// The step is more than any allocation has chunks.
static void forget_noted(void) { generation += (uint64_t)1 << 32; }

// Gives the version to keep of it now, or VERSION_COUNT for none.
static MemoryVersion add_chunk_locked(Allocation *allocation, uint64_t offset, uint64_t key, SavedChunk **added) {
    Map *chunks = &inspection.history->chunks;
    SavedChunk *chunk = map_get(chunks, key);
    MemoryVersion version = !chunk ? VERSION_FIRST : epoch.is_on && !chunk->in_epoch ? VERSION_EPOCH : VERSION_COUNT;
    if (!chunk) {
        chunk = malloc(sizeof *chunk);
        if (!chunk || !map_put(chunks, key, chunk)) {
            free(chunk);
            history_lose(HISTORY_NO_MEMORY);
            return VERSION_COUNT;
        }
        *chunk = (SavedChunk){allocation, allocation->serial, offset, min_u64(allocation->size - offset, CHUNK_BYTES)};
    }
    if (epoch.is_on && !chunk->in_epoch && !ARRAY_PUSH(&epoch.chunks, chunk)) history_lose(HISTORY_NO_MEMORY);
    chunk->in_epoch = epoch.is_on;
    chunk->changed = true;
    *added = chunk;
    return version;
}

// Workers copy different chunks side by side. One that comes to the same chunk waits until the copy is made.
static NOINLINE void note_chunk(Allocation *allocation, uint64_t offset, uint64_t key) {
    static pthread_mutex_t copying[COPY_LOCKS] = {[0 ... COPY_LOCKS - 1] = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    SavedChunk *chunk = NULL;
    MemoryVersion version = VERSION_COUNT;
    pthread_mutex_lock(&copying[key % COPY_LOCKS]);
    pthread_mutex_lock(&lock);
    if (!inspection.history->lost || inspection.is_replaying)
        version = add_chunk_locked(allocation, offset, key, &chunk);
    pthread_mutex_unlock(&lock);
    if (version != VERSION_COUNT) keep(chunk, version);
    pthread_mutex_unlock(&copying[key % COPY_LOCKS]);
    __atomic_store_n(&noted[key % NOTED_PLACES], key + generation, __ATOMIC_RELEASE);
}

// An allocation's chunks have consecutive keys, so they do not take each other's places in `noted`.
static ALWAYS_INLINE void note_range(Allocation *allocation, uint64_t offset, uint64_t size) {
    uint64_t end = min_u64(offset + size, allocation->size),
             key = hash_mix(allocation->serial, 0) + offset / CHUNK_BYTES;
    for (offset -= offset % CHUNK_BYTES; offset < end; offset += CHUNK_BYTES, key++)
        if (__atomic_load_n(&noted[key % NOTED_PLACES], __ATOMIC_ACQUIRE) != key + generation)
            note_chunk(allocation, offset, key);
}

void memory_note_write(Allocation *allocation, uint64_t offset, uint64_t size) { note_range(allocation, offset, size); }

void memory_note_lanes(Allocation *allocation, uint64_t origin, const uint32_t *offsets, LaneMask lanes,
                       uint32_t size) {
    uint32_t lowest = UINT32_MAX, highest = 0;
    FOR_EACH_LANE (lane) {
        uint32_t offset = offsets[lanes >> lane & 1 ? lane : (unsigned)__builtin_ctz(lanes)];
        lowest = offset < lowest ? offset : lowest;
        highest = offset > highest ? offset : highest;
    }
    if (highest - lowest < CHUNK_BYTES)
        note_range(allocation, origin + lowest, highest - lowest + size);
    else
        FOR_EACH_BIT (lane, lanes) note_range(allocation, origin + offsets[lane], size);
}

void memory_begin_epoch(void) {
    epoch.is_on = true;
    forget_noted();
}

bool memory_end_epoch(bool commits) {
    bool can_undo = !inspection.history->lost;
    ARRAY_EACH (each, &epoch.chunks) {
        SavedChunk *chunk = *each;
        const ChunkContents *kept = commits || !can_undo ? NULL : contents_of(chunk, VERSION_EPOCH);
        if (kept) restore(chunk, kept);
        drop(chunk, VERSION_EPOCH);
        chunk->in_epoch = false;
    }
    ARRAY_FREE(&epoch.chunks);
    epoch.is_on = false;
    return commits || can_undo;
}

void memory_keep(MemoryVersion version) {
    size_t cursor = 0;
    for (SavedChunk *chunk; (chunk = map_next(&inspection.history->chunks, &cursor));)
        if (!is_gone(chunk)) keep(chunk, version);
}

void memory_restore(MemoryVersion version) {
    size_t cursor = 0;
    for (SavedChunk *chunk; (chunk = map_next(&inspection.history->chunks, &cursor));) {
        const ChunkContents *kept = contents_of(chunk, version);
        if (kept && (chunk->changed || version != restored)) restore(chunk, kept);
        chunk->changed = false;
    }
    restored = version;
    forget_noted();
}

bool memory_equals(MemoryVersion version) {
    size_t cursor = 0;
    for (const SavedChunk *chunk; (chunk = map_next(&inspection.history->chunks, &cursor));) {
        const ChunkContents *kept = contents_of(chunk, version);
        if (kept && memcmp(data_of(kept), chunk->allocation->data + chunk->offset, chunk->size) != 0) return false;
    }
    return true;
}

void memory_leave_history(void) { forget_noted(); }

void memory_forget(ExecutionHistory *history) {
    size_t cursor = 0;
    for (SavedChunk *chunk; (chunk = map_next(&history->chunks, &cursor));) {
        for (MemoryVersion version = 0; version < VERSION_COUNT; version++) drop(chunk, version);
        free(chunk);
    }
    map_free(&history->chunks);
}
