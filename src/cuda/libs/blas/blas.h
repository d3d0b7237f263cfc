// cuBLAS. A row of table.c says all about a routine; call.c reads a call by that row and checks its values;
// run.c has OpenBLAS compute it, once the stream gets there.
#pragma once

#include "cuda/libs/call.h"
#include "cuda/libs/handle.h"

#include <cublas_v2.h>

typedef struct BlasHandle {
    LibraryHandle base;
    int pointer_mode, atomics_mode, math_mode, sm_count_target;
} BlasHandle;

extern const ObjectType blas_handle_type;
MUST_CHECK CUresult blas_find_handle(cublasHandle_t handle, BlasHandle **found);

// cuBLASLt shares these.
extern const LibraryStatus blas_statuses[];
int blas_version(void);
const ElementType *blas_arithmetic_named(int compute_type); // NULL for an unknown one

// The scalars come last: the pointer mode says where they are.
typedef enum Slot { AT_A, AT_B, AT_C, AT_X, AT_Y, AT_PIVOTS, AT_INFO, AT_ALPHA, AT_BETA, AT_RESULT, SLOT_COUNT } Slot;

typedef enum BlasValue { M, N, K, KL, KU, BATCH, TRANS_A, TRANS_B, UPLO, DIAG, SIDE, VALUE_COUNT } BlasValue;

typedef struct Routine Routine;
typedef struct Parameter Parameter;
enum { MAX_PARAMETERS = 24, MAX_BLAS_ARGUMENTS = 13 };

typedef struct BlasCall {
    LibraryCall base;
    const Routine *routine;
    const Parameter *parameters[MAX_PARAMETERS];
    unsigned parameter_count;
    int values[VALUE_COUNT];
    LibraryOperand operands[SLOT_COUNT];
    bool is_real[SLOT_COUNT];      // even in a complex routine
    const ElementType *arithmetic; // one of the four that OpenBLAS has
    void *function, *second_function;
    bool scalars_on_device;
} BlasCall;

// One member of a batch, with its operands in the type of the arithmetic.
typedef struct Member {
    const BlasCall *call;
    void *data[SLOT_COUNT];
    Number alpha, beta, result;
    bool lacks_memory;
} Member;

typedef enum RoutineFlag {
    LEVEL_1 = 1,        // any length and increment is accepted
    FORWARD_ONLY = 2,   // with an increment below 1 it does nothing
    NO_TRANSPOSE = 4,   // CUBLAS_OP_T is taken for CUBLAS_OP_C
    NO_CONJUGATE = 8,   // and the other way round
    INDEX_RESULT = 16,  // the result is an integer
    STATUS_RESULT = 32, // the result is an int on the host, whatever the pointer mode
    ANY_INCREMENT = 64,
    NO_ROWS_NO_STEP = 128, // a matrix with no rows may have a leading dimension of 0
    MAY_BE_IN_PLACE = 256, // C may be A or B, if that is laid out alike
} RoutineFlag;

// In a pattern of names, ? stands for the letter of a type and % for that of its real part; # and $ are the same in
// lower case. "real|complex" gives two patterns, of which one may be empty.
struct Routine {
    const char *name;       // a pattern; with no letter in it, `types` says what it takes
    const char *parameters; // after the handle, as words of call.c; ~ marks a real scalar
    void (*shape)(BlasCall *call);
    unsigned flags;
    const char *blas;                // a pattern for OpenBLAS's routine, if that is not `name`; "" for none
    void (*compute)(Member *member); // NULL if OpenBLAS's routine takes the same parameters
    // Words of three letters: the types of inputs, of the output, and of the scalars and arithmetic.
    const char *types;
    const char *second_blas;
};

extern const Routine blas_routines[]; // ends with a null name

// Where the arguments of OpenBLAS's routine come from.
typedef enum ParameterRole { COUNT, CHOICE, POINTER, POINTERS, STEP, STRIDE, TYPE, ARITHMETIC, IGNORED } ParameterRole;
struct Parameter {
    const char *name;
    ParameterRole role;
    unsigned index;      // a BlasValue or a Slot
    const char *letters; // for a CHOICE: what OpenBLAS calls each of its values
};

bool blas_call_routine(const char *name, va_list arguments, CUresult *result);
extern const CallMethods blas_methods;

// Calls a routine of OpenBLAS, which takes everything by address.
#define BLAS_INVOKE(Result, function, arguments) \
    ((Result(*)(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, \
                void *))(function))((arguments)[0], (arguments)[1], (arguments)[2], (arguments)[3], (arguments)[4], \
                                    (arguments)[5], (arguments)[6], (arguments)[7], (arguments)[8], (arguments)[9], \
                                    (arguments)[10], (arguments)[11], (arguments)[12])

// Calls OpenBLAS's routine with the call's own parameters.
void blas_compute_plain(Member *member);

// extra.c: the routines that OpenBLAS lacks, or has in another form.
void blas_compute_asum(Member *member);
void blas_compute_axpy(Member *member);
void blas_compute_scal(Member *member);
void blas_compute_gemv(Member *member);
void blas_compute_geam(Member *member);
void blas_compute_dgmm(Member *member);
void blas_compute_trmm(Member *member);
void blas_compute_getrf(Member *member);
void blas_compute_geqrf(Member *member);
void blas_compute_getrs(Member *member);
void blas_compute_getri(Member *member);
void blas_compute_matinv(Member *member);
