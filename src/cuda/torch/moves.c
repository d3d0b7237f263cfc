#include "cuda/torch/moves.h"

#include "check/race/streams.h"
#include "check/uninit/defined.h"
#include "check/uninit/definedness.h"

#include <string.h>

enum { LARGEST_ELEMENT = 16 };

typedef struct ElementRun {
    Allocation *allocation; // NULL for what comes from no element
    uint64_t offset, element_size, size;
} ElementRun;

static uint64_t size_of(uint64_t element) { return element >> ELEMENT_SIZE_SHIFT; }
static uint64_t address_of(uint64_t element) { return element - (size_of(element) << ELEMENT_SIZE_SHIFT); }
static uint64_t after(uint64_t element, uint64_t count) { return element + count * size_of(element); }

bool moves_add(ElementMoves *moves, const uint64_t *to, const uint64_t *from, size_t count) {
    ElementMove *last = NULL;
    for (size_t i = 0; i < count; i++) {
        if (last && after(last->to, last->count) == to[i] && after(last->from, last->count) == from[i])
            last->count++;
        else if (ARRAY_PUSH(&moves->runs, (ElementMove){to[i], from[i], 1}))
            last = &moves->runs.items[moves->runs.count - 1];
        else
            return false;
    }
    return true;
}

static ElementRun run_of(uint64_t element, uint64_t count) {
    Allocation *allocation = size_of(element) ? allocation_holding(address_of(element)) : NULL;
    return (ElementRun){allocation, allocation ? address_of(element) - allocation->address : 0, size_of(element),
                        count * size_of(element)};
}

// Any undefined bit of an element spoils all of what it is converted to.
static void convert_element(Definedness *to, uint64_t offset, size_t size, const ElementRun *from, uint64_t index) {
    uint8_t undefined[LARGEST_ELEMENT] = {0}, any = 0;
    Taint taint = definedness_get(from->allocation->definedness, from->offset + index * from->element_size,
                                  from->element_size, undefined);
    for (size_t i = 0; i < from->element_size; i++) any |= undefined[i];
    if (!any)
        definedness_set_range(to, offset, size);
    else if (taint || to->whole || to->bits || definedness_test(to, offset, 1))
        definedness_put(to, offset, size, memset(undefined, UINT8_MAX, size), taint);
}

static void carry_definedness(const ElementMove *move, const Work *work) {
    ElementRun to = run_of(move->to, move->count), from = run_of(move->from, move->count);
    if (!to.allocation || !to.allocation->definedness) return;
    if (move->from == FROM_ARITHMETIC) defined_operate(to.allocation, to.offset, to.size, work->call, work->stack);
    const Definedness *source = from.allocation ? from.allocation->definedness : NULL;
    if (!source || (!source->has_faults && !defined_find_gap(from.allocation, from.offset, from.size, &(uint64_t){0})))
        defined_write(to.allocation, to.offset, to.size);
    else if (to.size == from.size)
        defined_copy(to.allocation, to.offset, from.allocation, from.offset, to.size);
    else
        for (uint64_t i = 0; i < move->count; i++)
            convert_element(to.allocation->definedness, to.offset + i * to.element_size, to.element_size, &from, i);
}

static int compare_starts(const void *first, const void *second) {
    const Range *a = first, *b = second;
    return (a->low > b->low) - (a->low < b->low);
}

static void judge_races(const ElementMoves *moves, const Work *work, AccessKind kind) {
    ARRAY(Range) runs = {0};
    if (!ARRAY_RESERVE(&runs, moves->runs.count)) {
        finding_unchecked("races with some of PyTorch's indexing: out of memory");
        return;
    }
    ARRAY_EACH (move, &moves->runs) {
        uint64_t element = kind == ACCESS_WRITE ? move->to : move->from;
        if (size_of(element))
            runs.items[runs.count++] = (Range){address_of(element), address_of(after(element, move->count))};
    }
    ARRAY_SORT(&runs, compare_starts);
    // Those of each allocation become offsets, in place.
    for (size_t first = 0, end; first < runs.count; first = end) {
        Allocation *allocation = allocation_holding(runs.items[first].low);
        for (end = first; end < runs.count && allocation_holding(runs.items[end].low) == allocation; end++) {
            runs.items[end].low -= allocation ? allocation->address : 0;
            runs.items[end].high -= allocation ? allocation->address : 0;
        }
        race_stream_runs(work, kind, allocation, runs.items + first, end - first);
    }
    ARRAY_FREE(&runs);
}

void moves_touch(const ElementMoves *moves, const Work *work) {
    if (moves->are_picked) {
        judge_races(moves, work, ACCESS_READ);
        judge_races(moves, work, ACCESS_WRITE);
    }
    ARRAY_EACH (move, &moves->runs) carry_definedness(move, work);
}
