// A sequence as vector instructions, for one chunk of a warp: as many 32-bit lanes as a vector holds. A 64-bit value
// takes two vectors, and a predicate is a vector of all ones or zero in each lane.
//
// Nodes are in the order in which they run, and each has one result, which never changes. A node in memory is read
// anew by each instruction that uses it, so one for a row may be used only by the op that it was made for.
#pragma once

#include "engine/code.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/instructions/alu/form.h"

#include <Zydis/Mnemonic.h>

// An index among a graph's nodes; 0 is none.
typedef uint32_t JitNode;

// X(name, the bits of the n-th 32-bit lane)
#define LITERALS(X) \
    X(ZERO, 0) \
    X(ONES, UINT32_MAX) \
    X(BYTE, UINT8_MAX) \
    X(HALF_WORD, UINT16_MAX) \
    X(THIRTY_ONE, 31) \
    X(THIRTY_TWO, 32) \
    X(EVEN_BITS, 0x55555555) \
    X(EVEN_PAIRS, 0x33333333) \
    X(EVEN_DIGITS, 0x0f0f0f0f) \
    X(TOP_BIT_EXPONENT, 127 + 31) \
    X(SIGN, F32_SIGN) \
    X(MAGNITUDE, ~F32_SIGN) \
    X(EXPONENT, F32_INFINITY) \
    X(THE_NAN, F32_NAN) \
    X(TWICE_LEAST_NORMAL, 2 * F32_LEAST_NORMAL) \
    X(FLOAT_ONE, 127u << 23) \
    X(TWO_TO_16, (127u + 16) << 23) \
    X(TWO_TO_31, (127u + 31) << 23) \
    X(TWO_TO_126, (127u + 126) << 23) \
    X(KEEP_ALL_BUT_NAN, 0x11111100) \
    X(HIGH_WORDS, n % 2 ? UINT32_MAX : 0) \
    X(WIDE_SIGN, n % 2 ? F32_SIGN : 0) \
    X(EVEN_NUMBERS, 2 * n) \
    X(BIT_TO_SIGN, 31 - n)

#define X(name, bits) LITERAL_##name,
typedef enum Literal { LITERALS(X) LITERAL_COUNT } Literal;
#undef X

typedef enum __attribute__((packed)) Base {
    BASE_ROWS,
    BASE_FIRST_OP, // for constants
    BASE_LITERALS,
    BASE_SPILLS,
    BASE_BLOCK,
    BASE_THREAD_IDS,
} Base;

// Chunk n is at base + offset + (n * stride + half) vectors.
typedef struct MemoryOperand {
    Base base;
    uint8_t stride, half;
    int32_t offset;
} MemoryOperand;

typedef enum __attribute__((packed)) NodeKind {
    NODE_MEMORY,       // the vector at `memory`; no instruction of its own
    NODE_PLAIN,        // the mnemonic, of one or two inputs and perhaps an immediate
    NODE_ONTO,         // of three, in the register of the first
    NODE_COMPARE,      // of two inputs' 32-bit lanes
    NODE_COMPARE_WIDE, // or 64-bit ones
    NODE_BLEND,        // AVX2's choice between two inputs by a third
    NODE_WIDEN,        // of the half of its input that `immediate` names
    NODE_SHRINK,       // to 32 bits, which are left in 64-bit lanes
    NODE_FETCH,        // from `memory`, whose base is a pointer in the warp
    NODE_PREDICATE,    // from the lane mask at `memory`
    NODE_STORE,        // these two write the running lanes of `memory`, and have no result
    NODE_STORE_PREDICATE,
} NodeKind;

enum { NO_IMMEDIATE = -1, NODE_INPUTS = 3 };

typedef struct NodeInfo {
    NodeKind kind;
    ZydisMnemonic mnemonic;
    JitNode inputs[NODE_INPUTS];
    int16_t immediate;
    MemoryOperand memory;
    uint16_t overwritten; // by a store: so many bytes of an input, which watch.c keeps
    bool is_flushed;      // no lane is a subnormal float
    // graph_allocate fills in the rest.
    uint8_t vector;     // its register
    JitNode last_use;   // 0 if it is not needed
    JitNode evicts;     // this one goes to its `spill` first
    JitNode evicted_at; // from there on it is at `spill`; or 0
    MemoryOperand spill;
} NodeInfo;

// When memory runs out `failed` is set, and nodes are 0.
typedef struct JitGraph {
    unsigned vector_bytes;
    ARRAY(NodeInfo) nodes;
    uint32_t spill_bytes;
    JitNode verdict, wide_verdicts[2]; // these and the next belong to watch.c; with no verdict, nothing is tested
    uint32_t inputs_at;
    bool failed;
} JitGraph;

static inline bool graph_has_avx512(const JitGraph *graph) { return graph->vector_bytes == 64; }

// graph.c: nodes, and the few idioms that differ between AVX2 and AVX-512.
void graph_reset(JitGraph *graph);
JitNode graph_add(JitGraph *graph, NodeInfo info);
JitNode graph_literal(JitGraph *graph, Literal literal);
JitNode graph_select(JitGraph *graph, JitNode predicate, JitNode set, JitNode clear);
// `outcomes` is as in a Mode. The inputs have been extended to 32 bits or more.
JitNode graph_compare(JitGraph *graph, PtxType type, unsigned outcomes, JitNode a, JitNode b);
// The low words of two vectors of 64-bit lanes.
JitNode graph_narrow(JitGraph *graph, JitNode low, JitNode high);
JitNode graph_canonical(JitGraph *graph, JitNode floats);
JitNode graph_flush(JitGraph *graph, JitNode floats);

// These make nodes in the variable `graph`.
#define NODE(kind, mnemonic, immediate, ...) \
    graph_add(graph, (NodeInfo){NODE_##kind, ZYDIS_MNEMONIC_##mnemonic, {__VA_ARGS__}, immediate})
#define DO(mnemonic, ...) NODE(PLAIN, mnemonic, NO_IMMEDIATE, __VA_ARGS__)
#define LITERAL(name) graph_literal(graph, LITERAL_##name)

// registers.c: drops what no store needs, and gives the rest registers below FREE_VECTORS. Gives false if too many
// would spill.
enum { FREE_VECTORS = 13 };
bool graph_allocate(JitGraph *graph);
