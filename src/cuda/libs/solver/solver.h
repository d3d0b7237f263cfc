// cuSOLVER's dense API. A row of table.c says all about a routine; call.c reads a call by that row and checks its
// values; run.c has LAPACK compute it, with extra.c for what LAPACK has in another form.
#pragma once

#include "cuda/libs/call.h"
#include "cuda/libs/handle.h"

#define DISABLE_CUSOLVER_DEPRECATED
#define DISABLE_CUSPARSE_DEPRECATED
#include <cusolverDn.h>

// SOLVER_ALL_OF_A is A again, where a triangle is read and the whole is written.
typedef enum SolverSlot {
    SOLVER_A,
    SOLVER_B,
    SOLVER_U,
    SOLVER_V,
    SOLVER_W,
    SOLVER_E,
    SOLVER_TAU,
    SOLVER_PIVOTS,
    SOLVER_INFO,
    SOLVER_ALL_OF_A,
    SOLVER_WORK,
    SOLVER_FOUND, // how many eigenvalues, on the host
    SOLVER_SLOT_COUNT
} SolverSlot;

typedef enum SolverValue {
    SOLVER_M,
    SOLVER_N,
    SOLVER_K,
    SOLVER_BATCH,
    SOLVER_FIRST, // of the eigenvalues that are wanted, from 1
    SOLVER_LAST,
    SOLVER_LWORK,
    SOLVER_PROBLEM,
    SOLVER_ECONOMY,
    SOLVER_RANGE,
    // These hold LAPACK's letters.
    SOLVER_UPLO,
    SOLVER_TRANS,
    SOLVER_SIDE,
    SOLVER_DIAG,
    SOLVER_JOBZ,
    SOLVER_JOBU,
    SOLVER_JOBV,
    SOLVER_VALUE_COUNT
} SolverValue;

typedef struct SolverRoutine SolverRoutine;

typedef struct SolverCall {
    LibraryCall base;
    const SolverRoutine *routine;
    const ElementType *type, *other_type; // the latter if a parameter names a second one
    bool is_wide; // the X form, whose integers have 64 bits and whose workspace is counted in bytes
    int values[SOLVER_VALUE_COUNT];
    double bounds[2];  // of the eigenvalues that are wanted
    double *residuals; // on the host, one for each member; or NULL
    void *function;
    LibraryOperand operands[SOLVER_SLOT_COUNT];
} SolverCall;

// One member of a batch, as LAPACK is given it.
typedef struct SolverMember {
    SolverCall *call;
    int index, info;
    int values[SOLVER_VALUE_COUNT], steps[SOLVER_SLOT_COUNT];
    void *data[SOLVER_SLOT_COUNT];
} SolverMember;

// In a name, ? stands for a type's letter, and "real|complex" gives two names. One that starts with X takes its type
// as a parameter.
struct SolverRoutine {
    const char *name;
    const char *parameters; // after the handle, as words of call.c
    CUresult (*shape)(SolverCall *call);
    const char *lapack;                    // its name there, likewise, and then its parameters
    bool (*compute)(SolverMember *member); // NULL if calling that is all; gives false when memory runs out
    // The parameters of NAME_bufferSize, unless they are these with `size` in place of those from the workspace to
    // info.
    const char *query;
};

extern const SolverRoutine solver_routines[]; // ends with a null name
extern const ObjectType solver_handle_type, solver_params_type, solver_syevj_type, solver_gesvdj_type;
extern const CallMethods solver_methods;

typedef enum SolverRole {
    WORD_COUNT,
    WORD_NUMBER,
    WORD_CHOICE, // an enumeration
    WORD_LETTER,
    WORD_POINTER,
    WORD_POINTERS,
    WORD_STEP,
    WORD_STRIDE,
    WORD_TYPE,
    WORD_BOUND,
    WORD_OBJECT,
    WORD_HOST_WORK,
    WORD_RESIDUALS,
    WORD_SIZE,
    WORD_IGNORED,
    // LAPACK's own workspaces, of reals and of integers, and their sizes.
    WORD_REALS,
    WORD_INTEGERS,
} SolverRole;

typedef struct SolverWord {
    const char *name;
    SolverRole role;
    unsigned index;      // a SolverValue or a SolverSlot
    const char *letters; // LAPACK's for each value of a choice, or those that a letter may be
    const ObjectType *object;
} SolverWord;

// Gives the word at the cursor and moves past it, or NULL at the end.
const SolverWord *solver_next_word(const char **cursor);
bool solver_call_routine(const char *name, va_list arguments, CUresult *result);

// Calls the routine's function in LAPACK, with as much workspace as that asks for.
bool solver_call_lapack(SolverMember *member);

bool solver_compute_getrf(SolverMember *member);
bool solver_compute_getrs(SolverMember *member);
bool solver_compute_range(SolverMember *member);
bool solver_compute_svd(SolverMember *member);
bool solver_compute_geev(SolverMember *member);
