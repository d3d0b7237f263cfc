// A call of a library's routine, as an operation in a stream.
//
// An entry point checks its values, describes each pointer as an operand, and submits the call. When the stream gets
// there, the operands' bytes are checked, and the routine computes on them in place. If one is wrong, that is reported
// and nothing is computed.
#pragma once

#include "cuda/libs/argument.h"
#include "cuda/libs/element.h"
#include "cuda/libs/library.h"

typedef enum Usage {
    READS = 1,
    WRITES = 2,
    UPDATES = READS | WRITES,
    TIMES_ALPHA = 4 | READS, // not read when alpha is 0
    TIMES_BETA = 8 | READS,
    MOVES = 16 | READS,    // not computed with, so it need not have been written
    CARRIED = 32 | WRITES, // by moves, of which the routine tells argument_carry
    SPOILS = 64 | READS,   // on a card, it is the routine's workspace too
} Usage;

typedef struct LibraryOperand {
    const char *name, *step_name; // of the parameters; NULL where the routine has none
    uint64_t address;
    const ElementType *type;
    unsigned usage;          // 0 for an operand that this call does not touch
    int64_t rows, columns;   // as stored: `rows` elements are consecutive, and a vector has one row
    int64_t step;            // from one column to the next: a leading dimension, or an increment
    int64_t batch, stride;   // the number of members, where 0 counts as 1, and the elements from one to the next
    bool is_array;           // of pointers, one for each member
    bool is_vector, by_rows; // for messages; with the latter, the user calls our columns rows
    bool is_scalar;          // its `value` is read before the call computes, or is stored afterwards
    bool is_on_host;         // only for a scalar
    Number value;
    const char *hint;               // for when it is too short; may be NULL
    const DriverObject *descriptor; // a copy of the one that gave the address; may be NULL
    LibraryArgument argument;       // of one member, with no address yet
} LibraryOperand;

typedef struct LibraryCall LibraryCall;
typedef struct CallMethods {
    // Runs outside the driver's lock. Gives false when memory runs out.
    bool (*compute)(LibraryCall *call);
    // The rest may be NULL. This one runs before `compute`, under the lock, once all operands are known to be in
    // bounds. It reports what is wrong with their contents, and then gives false.
    bool (*inspect)(LibraryCall *call, LibraryWork *work);
    void (*finish)(LibraryCall *call); // after `compute`, under the lock
    void (*release)(LibraryCall *call);
    void (*find_runs)(LibraryCall *call); // of its operands, once they are known to be in bounds
    // "the handle's pointer mode is CUBLAS_POINTER_MODE", to which _HOST or _DEVICE is added; "cublasSetPointerMode"
    const char *pointer_mode, *pointer_mode_setter;
} CallMethods;

// The first member of each kind of call, which also holds the operands.
struct LibraryCall {
    Operation operation;
    const CallMethods *methods;
    LibraryOperand *operands;
    size_t operand_count;
    const LibraryOperand *alpha, *beta; // for TIMES_ALPHA and TIMES_BETA; NULL counts as 1
    bool is_empty;                      // it touches only its scalars, and does not compute
    bool needs_room;                    // it cannot work in place: a result may be only the input that beta scales
    bool waits;                         // the entry point returns only when the call has run
};

// A zeroed `Type`, which starts with a LibraryCall and has an array called `operands`; or NULL.
#define LIBRARY_CALL(Type, methods) \
    ((Type *)library_call_create(methods, sizeof(Type), offsetof(Type, operands), COUNT_OF(((Type *)0)->operands)))
void *library_call_create(const CallMethods *methods, size_t size, size_t operands_offset, size_t operand_count);

// Each fills in an operand, and gives it back. Counts and steps must have been checked.
LibraryOperand *library_vector(LibraryOperand *operand, const char *name, const void *address, const ElementType *type,
                               int64_t length, unsigned usage);
LibraryOperand *library_matrix(LibraryOperand *operand, const char *name, const void *address, const ElementType *type,
                               int64_t rows, int64_t columns, const char *step_name, int64_t step, unsigned usage);
LibraryOperand *library_workspace(LibraryOperand *operand, const char *name, const void *address, size_t bytes);
// Keeps the upper or lower triangle of a matrix.
void library_triangle(LibraryOperand *matrix, bool is_upper, bool has_diagonal);

// A scalar on the host is read at once. One that the call writes there makes it wait.
MUST_CHECK CUresult library_scalar(LibraryCall *call, LibraryOperand *operand, const char *name, const void *address,
                                   const ElementType *type, bool is_on_host, unsigned usage);

// Workspaces have other sizes on a card, so only one that the program has asked for is known to be enough there.
void library_note_size_asked(void);
void library_check_size_asked(void);

// Queues the call, unless `result` is a failure, and gives the outcome. It takes over the caller's reference, and takes
// NULL for a call that could not be made.
MUST_CHECK CUresult library_submit(LibraryCall *call, CUresult result, CUstream stream);

// For `inspect`: reports a pivot that is no row, if the call reads them. A symmetric factor marks a pair by its sign.
bool library_check_pivots(const LibraryCall *call, const Work *work, const LibraryOperand *operand, bool may_pair);

// For the methods: how the operand is used in this run, and where one member's bytes are, or NULL if it is not used.
unsigned library_usage(const LibraryCall *call, const LibraryOperand *operand);
void *library_data(const LibraryCall *call, const LibraryOperand *operand, int64_t member);
