// Hot arithmetic becomes machine code. This file decides when a kernel is hot, and puts its code in place.
//
// A sequence is a run of ops in one basic block that only compute: it reads and writes nothing but the warp's rows,
// so every check stays in the handlers. Its code is a handler like any other, which the function's chain calls.
// Each keeps its plain one too, for warps with undefined bits and for lanes that come in halfway. Nothing that a run
// shows depends on what has been compiled: the results, the count of ops and the order of turns are the same.
#include "engine/decode/instruction_set.h"
#include "engine/jit/chain.h"
#include "engine/jit/emit.h"
#include "engine/jit/translate.h"
#include "engine/jit/watch.h"
#include "engine/options.h"
#include "engine/state/hooks.h"

#include <string.h>
#include <sys/mman.h>

// A kernel is hot when it has run this many ops for each that is still to be compiled. By then, running them one by one
// has cost about as much as compiling will, so no run is ever much the worse for it.
enum { HOT_RUNS = 2048 };
enum { LONGEST_SEQUENCE = 256, ENTRY_ALIGNMENT = 16 };

// The start of some pages of code.
typedef struct JitPages {
    _Alignas(ENTRY_ALIGNMENT) struct JitPages *next;
    size_t size;
} JitPages;

typedef struct Compilation {
    Translator translator;
    JitGraph graph;
    Text code;
    ChainLink *links;
    uint64_t op_count;
    bool takes_all;
} Compilation;

// One op by itself gains nothing, unless its result is to be tested too.
static bool is_worthwhile(const Code *code, uint32_t first, uint32_t end) {
    return end - first + ir_has(code->ops[end].info->ir, IR_IS_CONDITIONAL) > 1 ||
           (end > first && code->ops[first].info->watch == WATCH_FLOAT);
}

static void compile_sequence(Compilation *self, uint32_t first, uint32_t end) {
    const Code *code = self->translator.code;
    translate(&self->translator, &self->graph, first, end);
    if (self->graph.failed) return;
    if (!graph_allocate(&self->graph)) {
        compile_sequence(self, first, (first + end) / 2);
        compile_sequence(self, (first + end) / 2, end);
        return;
    }
    self->op_count += end - first;
    watch_reserve(&self->graph);
    assemble_padding(&self->code, ENTRY_ALIGNMENT);
    self->links[first] = (ChainLink){self->code.length, end};
    emit_handler(&self->code, &self->graph, code, first, end);
}

static void compile_block(Compilation *self, const IrBlock *block) {
    const Code *code = self->translator.code;
    for (uint32_t first = block->first, end; first < block->end; first = max_u64(end, first + 1)) {
        uint32_t limit = min_u64(block->end, first + LONGEST_SEQUENCE);
        for (end = first; end < limit && can_translate(code->ops[end].info) && code->ops[end].run != run_marked;) end++;
        if (self->takes_all ? end > first : is_worthwhile(code, first, end)) compile_sequence(self, first, end);
    }
}

// Pages are never writable and executable at once. Gives NULL if the system refuses them.
static const uint8_t *make_executable(Kernel *kernel, const Text *code) {
    size_t size = sizeof(JitPages) + code->length;
    JitPages *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    *pages = (JitPages){__atomic_exchange_n(&kernel->jit_pages, pages, __ATOMIC_RELAXED), size};
    memcpy(pages + 1, code->bytes, code->length);
    return mprotect(pages, size, PROT_READ | PROT_EXEC) ? NULL : (const uint8_t *)(pages + 1);
}

// What cannot be compiled goes on with its plain handlers.
static void compile_function(Kernel *kernel, const Code *function, bool takes_all) {
    Compilation self = {.graph = {instruction_set()->vector_bytes},
                        .links = calloc(function->op_count, sizeof(ChainLink)),
                        .takes_all = takes_all};
    bool is_ready = translator_init(&self.translator, function) && self.links;
    PUT(&self.code, INT3, {0}); // so that no offset is 0
    for (size_t i = 0; is_ready && i < function->ir.blocks.count; i++)
        compile_block(&self, &function->ir.blocks.items[i]);
    if (is_ready) emit_chain(&self.code, function, self.links);
    const uint8_t *code = is_ready && !self.code.failed ? make_executable(kernel, &self.code) : NULL;
    for (size_t i = 0; code && i < function->op_count; i++) {
        uint32_t entry = self.links[i].entry;
        if (entry) __atomic_store_n(&function->ops[i].run, (Handler *)(code + entry), __ATOMIC_RELEASE);
    }
    if (code) __atomic_add_fetch(&kernel->compiled_ops, self.op_count, __ATOMIC_RELAXED);
    translator_free(&self.translator);
    ARRAY_FREE(&self.graph.nodes);
    free(self.links);
    text_free(&self.code);
}

static void jit_add(Kernel *kernel, Code *code) {
    CompileMode mode = engine_options()->compile;
    __atomic_add_fetch(&kernel->decoded_ops, code->op_count, __ATOMIC_RELAXED);
    if (mode == COMPILE_NOTHING || !assembler_is_loaded() || instruction_set()->vector_bytes < 32) return;
    if (mode == COMPILE_EVERYTHING) {
        compile_function(kernel, code, true);
        return;
    }
    code->next_uncompiled = kernel->uncompiled;
    kernel->uncompiled = code;
    __atomic_add_fetch(&kernel->ops_until_hot, code->op_count * HOT_RUNS, __ATOMIC_RELAXED);
}

// The worker whose ops end the wait compiles, and the others go on meanwhile.
static void jit_count(Kernel *kernel, uint64_t ops) {
    uint64_t left = __atomic_load_n(&kernel->ops_until_hot, __ATOMIC_RELAXED);
    if (!left ||
        !__atomic_compare_exchange_n(&kernel->ops_until_hot, &left, left - min_u64(left, ops), false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED) ||
        left > ops)
        return;
    pthread_mutex_lock(&kernel->program->lock);
    const Code *first = kernel->uncompiled;
    kernel->uncompiled = NULL;
    pthread_mutex_unlock(&kernel->program->lock);
    for (const Code *code = first; code; code = code->next_uncompiled) compile_function(kernel, code, false);
}

static void jit_free(Kernel *kernel) {
    for (JitPages *pages = kernel->jit_pages, *next; pages; pages = next) {
        next = pages->next;
        munmap(pages, pages->size);
    }
    kernel->jit_pages = NULL;
    kernel->uncompiled = NULL;
    kernel->ops_until_hot = kernel->decoded_ops = kernel->compiled_ops = 0;
}

// Nothing calls into this room: the linker is told to take this, and with it the rest.
const CompilerHooks jit_hooks = {jit_add, jit_count, jit_free};

__attribute__((constructor)) static void attach(void) { compiler_hooks = &jit_hooks; }
