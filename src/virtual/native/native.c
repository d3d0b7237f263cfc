// Finds out what is hot, compiles it, and puts the code in place.
#include "virtual/native/native.h"

#include "finding/settings.h"
#include "virtual/native/emit.h"
#include "virtual/native/translate.h"
#include "virtual/ops/ops.h"

#include <string.h>
#include <sys/mman.h>

enum {
    HOT_RUNS = 4096, // by then, running the ops one by one has cost about as much as compiling them will
    WARM_SHARE = 4,  // what has run a quarter as often is compiled along with it, to share its pages
    RUNS_PER_SAMPLE = 32,
    LONGEST_STRETCH = 256,
    ENTRY_ALIGNMENT = 64,
};

// Steps of a basic block that only compute. Those that have no recipe will cut it into stretches.
typedef struct Candidate {
    struct Watch *watch;
    Handler *plain; // its first op's own
    uint32_t first, end;
    uint32_t runs;   // roughly: workers do not wait for each other to count
    bool is_settled; // it has been compiled, or never will be
} Candidate;

typedef struct Watch {
    Kernel *kernel;
    const Code *code;
    uint32_t hot_runs;
    size_t count;
    Candidate candidates[];
} Watch;

// The start of some pages of code.
typedef struct NativePages {
    _Alignas(ENTRY_ALIGNMENT) struct NativePages *next;
    size_t size;
} NativePages;

typedef struct Entrance {
    uint32_t op;
    size_t offset;
} Entrance;

typedef struct Compilation {
    Translator translator;
    Graph graph;
    Text code;
    ARRAY(Entrance) entrances;
} Compilation;

static pthread_mutex_t compiler_lock = PTHREAD_MUTEX_INITIALIZER;

// One op by itself gains nothing.
static bool is_worthwhile(const Code *code, uint32_t first, uint32_t end) {
    return end - first + (code->steps[end].kind == STEP_BRANCH || code->steps[end].kind == STEP_EXIT_IF) > 1;
}

static void compile_stretch(Compilation *self, uint32_t first, uint32_t end) {
    const Code *code = self->translator.code;
    translate(&self->translator, &self->graph, first, end);
    if (self->graph.failed) return;
    if (!graph_allocate(&self->graph)) {
        compile_stretch(self, first, (first + end) / 2);
        compile_stretch(self, (first + end) / 2, end);
        return;
    }
    assemble_padding(&self->code, ENTRY_ALIGNMENT);
    self->code.failed |= !ARRAY_PUSH(&self->entrances, (Entrance){first, self->code.length});
    emit_handler(&self->code, &self->graph, code, first, end);
}

static void compile_candidate(Compilation *self, const Candidate *candidate) {
    const Code *code = self->translator.code;
    for (uint32_t first = candidate->first, end; first < candidate->end; first = max_u64(end, first + 1)) {
        uint32_t limit = min_u64(candidate->end, first + LONGEST_STRETCH);
        for (end = first; end < limit && can_translate(&code->steps[end]);) end++;
        if (is_worthwhile(code, first, end)) compile_stretch(self, first, end);
    }
}

// Pages are never writable and executable at once. Gives NULL if the system refuses them.
static const uint8_t *make_executable(Kernel *kernel, const Text *code) {
    size_t size = sizeof(NativePages) + code->length;
    NativePages *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    *pages = (NativePages){kernel->native_pages, size};
    memcpy(pages + 1, code->bytes, code->length);
    kernel->native_pages = pages;
    return mprotect(pages, size, PROT_READ | PROT_EXEC) ? NULL : (const uint8_t *)(pages + 1);
}

static void set_handler(const Code *code, uint32_t op, Handler *handler) {
    __atomic_store_n(&code->ops[op].run, handler, __ATOMIC_RELEASE);
}

// What cannot be compiled goes on with its plain handlers.
static void compile_warm(Watch *watch) {
    Compilation self = {.graph = {instruction_set()->vector_bytes}};
    bool is_ready = translator_init(&self.translator, watch->code);
    for (Candidate *candidate = watch->candidates; candidate < watch->candidates + watch->count; candidate++) {
        uint32_t runs = __atomic_load_n(&candidate->runs, __ATOMIC_RELAXED);
        if (candidate->is_settled || runs < watch->hot_runs / WARM_SHARE) continue;
        candidate->is_settled = true;
        set_handler(watch->code, candidate->first, candidate->plain);
        if (is_ready) compile_candidate(&self, candidate);
    }
    const uint8_t *code = self.code.length && !self.code.failed ? make_executable(watch->kernel, &self.code) : NULL;
    for (size_t i = 0; code && i < self.entrances.count; i++)
        set_handler(watch->code, self.entrances.items[i].op, (Handler *)(code + self.entrances.items[i].offset));
    translator_free(&self.translator);
    ARRAY_FREE(&self.graph.nodes);
    ARRAY_FREE(&self.entrances);
    text_free(&self.code);
}

// Only some runs are counted, or workers would fight over the counts. They go on while one of them compiles.
static const Op *run_counted(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Candidate *candidate = step_of(op)->candidate;
    uint32_t runs = __atomic_load_n(&candidate->runs, __ATOMIC_RELAXED);
    Cluster *cluster = warp->block->cluster;
    cluster->dice = cluster->dice * 1664525 + 1013904223;
    if (cluster->dice > UINT32_MAX / RUNS_PER_SAMPLE && candidate->watch->hot_runs >= RUNS_PER_SAMPLE)
        return candidate->plain(op, warp, registers, mask);
    __atomic_store_n(&candidate->runs, runs += RUNS_PER_SAMPLE, __ATOMIC_RELAXED);
    if (runs >= candidate->watch->hot_runs && pthread_mutex_trylock(&compiler_lock) == 0) {
        compile_warm(candidate->watch);
        pthread_mutex_unlock(&compiler_lock);
    }
    return candidate->plain(op, warp, registers, mask);
}

// Gives their count, and stores them if there is a watch.
static size_t find_candidates(const Code *code, Watch *watch) {
    size_t count = 0;
    for (const BasicBlock *block = code->blocks; block < code->blocks + code->block_count; block++) {
        for (uint32_t first = block->first, end; first < block->end; first = end + 1) {
            for (end = first; end < block->end && code->steps[end].kind <= STEP_LAUNCH_VALUE;) end++;
            if (!is_worthwhile(code, first, end)) continue;
            if (watch) watch->candidates[count] = (Candidate){watch, code->ops[first].run, first, end};
            count++;
        }
    }
    return count;
}

bool native_watch(Kernel *kernel, Code *code) {
    const char *wanted = getenv("WARPCHECK_HOT");
    uint32_t hot_runs = wanted ? strtoul(wanted, NULL, 10) : HOT_RUNS;
    if (!hot_runs || !assembler_is_loaded() || instruction_set()->vector_bytes < 32 || settings()->debug_folder)
        return true;
    size_t count = find_candidates(code, NULL);
    Watch *watch = arena_alloc(&kernel->arena, sizeof *watch + count * sizeof(Candidate), 1);
    if (!watch) return false;
    *watch = (Watch){kernel, code, hot_runs, count};
    find_candidates(code, watch);
    for (Candidate *candidate = watch->candidates; candidate < watch->candidates + count; candidate++) {
        ((Step *)code->steps)[candidate->first].candidate = candidate;
        code->ops[candidate->first].run = run_counted;
    }
    return true;
}

void native_free(Kernel *kernel) {
    for (NativePages *pages = kernel->native_pages, *next; pages; pages = next) {
        next = pages->next;
        munmap(pages, pages->size);
    }
}
