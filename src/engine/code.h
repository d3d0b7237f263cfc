// A loaded program, its kernels, and their functions in runnable form.
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "check/race.h"
#include "engine/engine.h"
#include "engine/op.h"

#include <pthread.h>

// Rows of different classes lay their lanes out differently, so they never share a place.
typedef enum __attribute__((packed)) RowClass { ROW_PREDICATE, ROW_32, ROW_64, ROW_CLASSES } RowClass;

static inline RowClass row_class_of(PtxType type) {
#define X(constant, spelling, bits, class) (bits) > 32 ? ROW_64 : ROW_32,
    static const RowClass classes[] = {PTX_TYPES(X)};
#undef X
    return type == PTX_PRED ? ROW_PREDICATE : classes[type];
}

static inline unsigned row_bytes(RowClass class) { return class == ROW_64 ? 2 * ROW_BYTES : ROW_BYTES; }

enum { MAX_ELEMENTS = 8 }; // of a vector operand

// One of 64 bits for each row, so that sets of rows can be tested for overlap at a glance.
static inline uint64_t row_filter(int32_t place) { return place < 0 ? 0 : (uint64_t)1 << place / ROW_BYTES % 64; }

// Where a value of the IR lives.
typedef struct RowInfo {
    int32_t place; // in a frame's registers, or among the constants; negative if it is never used
    IrValue upper; // the second half of a .b128 register
    RowClass class;
} RowInfo;

// A variable in a thread's local memory.
typedef struct LocalVariable {
    const char *name;
    uint32_t offset, size; // in the lane's packed bytes
    uint64_t spread;       // its address within the frame's part of the local window
} LocalVariable;

// One function, decoded for one kernel, whose shared addresses it has built in. Ops and the IR's instructions
// correspond one to one, in the order in which divergent lanes take turns.
typedef struct Code {
    const PtxFunction *function;
    const PtxBody *body;
    uint32_t index; // among its kernel's
    Op *ops;
    size_t op_count;
    // Run once before a launch, with `constants` as their registers, these work out the constants that depend on it.
    const Op *preamble;
    uint8_t *constants;
    IrFunction ir;
    RowInfo *rows;            // by value
    const Op **first_reads;   // for each live value of the first block that is a register of the body; else NULL
    const char **unset_names; // for each of those, the source's name for it, or NULL
    bool reads_unset;         // some of those are not NULL
    bool is_debugged;         // like its kernel
    uint32_t register_bytes;
    const LocalVariable *locals;
    size_t local_count;
    uint32_t local_bytes;                  // for each lane
    uint64_t local_span;                   // of the window
    uint32_t stack_bytes;                  // the least that a frame takes on hardware
    const struct TypedStore *typed_stores; // see checks/writers.h
    size_t typed_store_count;
    const struct CodeMeasures *measures; // NULL unless coverage or efficiency is measured
    const struct Code *next_uncompiled;
} Code;

static inline IrOpcode opcode_of(const Op *op) { return op->info->ir->opcode; }
static inline const IrBlock *code_block_of(const Code *code, const Op *op) {
    return ir_block_of(&code->ir, op->info->ir);
}

// A shared address is 32 bits: 0 for the block's own memory or 1 + a cluster rank, then the variable's number from 1,
// then a place in a gap far wider than the variable. So an overflow lands in no neighbour.
//
// The low SHARED_OFFSET_BITS are the true offset in the block's shared memory, since descriptors keep only those. Only
// a kernel with more than 508 shared variables needs some of them for the numbers. Variables are aligned to as much as
// 32 bytes here, so a card may pack them closer.
enum { SHARED_RANK_SHIFT = 27, SHARED_OFFSET_BITS = 18, SHARED_RESERVED_BYTES = 1024 };

typedef struct SharedSlot {
    uint32_t address;
    const PtxVariable *variable; // NULL for the reserved and the dynamic one
} SharedSlot;

// Each of a kernel's parameters has this much of the parameter window, and lies in the middle of it.
enum { PARAMETER_SPACING = 1 << 20 };

static inline uint64_t parameter_address(size_t index) { return index * PARAMETER_SPACING + PARAMETER_SPACING / 2; }

struct Kernel {
    Program *program;
    const PtxFunction *function;
    const char *name; // the display name
    Arena arena;
    Map codes, only_computes; // by PtxFunction; these and the arena are guarded by the program's lock
    const Code *entry;
    const PtxFunction *const *reachable; // its own function, and all that it may call
    size_t reachable_count;
    // For a debugger, every instruction and variable stays as written. Its twin is decoded as in a plain run.
    bool is_debugged;
    Kernel *optimised;
    // These belong to the compiler.
    uint64_t decoded_ops, compiled_ops;
    const Code *uncompiled;
    uint64_t ops_until_hot;
    struct JitPages *jit_pages;
    // The two arrays correspond. The last variable is the dynamic one, whose size is the launch's.
    SharedVariable *shared;
    SharedSlot *shared_slots;
    size_t shared_count;
    unsigned shared_shift;
    uint32_t access_count,
        pattern_count; // the loads and stores that it has numbered, and the patterns that they have made
    KernelUsage usage;
    uint32_t opted_in_shared;  // the dynamic shared memory that the host has allowed it, or 0
    uint64_t last_nanoseconds; // that a launch of it took
    // It has a fence or a strong load or store outside shared memory, or has used the result of an atomic there.
    bool watches_memory;
    bool has_volatile, has_atomics;
    bool has_ordering; // a fence, or an access outside shared memory that is more than a relaxed atomic
    // These three are for sched/explore.c. It signals if it polls, or uses the result of an atomic.
    bool signals, is_beyond_trials;
    uint64_t signalling_launches;
    bool uses_reserved_shared, uses_async_proxy;
    bool is_selected; // by --kernel
};

struct Program {
    pthread_mutex_t lock;
    int device;
    ARRAY(PtxModule *) modules;
    Map variables; // Allocation by PtxVariable
    Map kernels;   // by PtxFunction

    // Running code asks the decoder, which is above it, for what it calls or launches. These are program_kernel and
    // kernel_code.
    Kernel *(*find_kernel)(Program *program, const PtxFunction *function, PtxError *error);
    const Code *(*find_code)(Kernel *kernel, const PtxFunction *function, PtxError *error);
};

bool shared_is_dynamic(const PtxVariable *variable);
// The shared address of a variable, or with NULL, of the reserved bytes; 0 if the kernel has none.
uint32_t kernel_shared_address(const Kernel *kernel, const PtxVariable *variable);

// Functions have addresses, so that kernels can call through pointers. 0 when memory runs out.
uint64_t function_address(const PtxFunction *function);
const PtxFunction *function_at(uint64_t address);
void function_addresses_forget(const PtxModule *module);

// Frees an allocation that the engine made, with its shadows.
void allocation_discard(Allocation *allocation);

static inline void *out_of_memory(PtxError *error) {
    *error = (PtxError){PTX_FAULT_NO_MEMORY, "out of memory"};
    return NULL;
}
