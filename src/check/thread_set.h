// The threads of one launch that made one mistake, and the object that they made it on.
#pragma once

#include "model/allocation.h"
#include "model/launch_config.h"

typedef struct LaunchShape {
    const char *kernel; // the display name
    LaunchConfig config;
    HostStack stack;
} LaunchShape;

// Blocks and threads are numbered with x fastest. A zeroed record has none.
typedef struct ThreadSet {
    uint64_t occurrences, threads;
    uint64_t first_block, last_block;
    uint32_t first_thread;
    bool is_partial; // counting was cut short, as when a launch fails, so the number is a matter of chance
    uint64_t block_map, thread_map; // as in FindingExtent
} ThreadSet;

// The bit of a FindingExtent's map that stands for one of `total` blocks or threads.
uint64_t map_cell(uint64_t index, uint64_t total);

// Counts one thread that has not been counted before. Gives whether it is now the first.
bool thread_set_add(ThreadSet *thread_set, const LaunchShape *shape, uint64_t block, uint32_t thread);

// Makes the count and the maps those of a set of threads that holds these.
void thread_set_widen(ThreadSet *thread_set, const ThreadSet *all);

// "blur<<<4, 256>>>"
void describe_launch(Text *text, const LaunchShape *shape);
// "block (3,0,0) thread (232,0,0)"
void describe_thread(Text *text, const LaunchShape *shape, uint64_t block, uint32_t thread);

// Sets the finding's count and extent, and adds the line "first in block ... thread ...; 24 threads in all".
void finding_set_threads(Finding *finding, const LaunchShape *shape, const ThreadSet *thread_set);

typedef enum ObjectKind {
    OBJECT_NONE, // the address belongs to nothing on the device
    OBJECT_ALLOCATION,
    OBJECT_SHARED,
    OBJECT_DYNAMIC_SHARED,
    OBJECT_LOCAL,
    OBJECT_PARAMETER,
    OBJECT_TENSOR_MEMORY,
} ObjectKind;

typedef struct Object {
    ObjectKind kind;
    const Allocation *allocation;
    const char *name; // the user's, for what is not an allocation; may be NULL
    uint64_t address, size;
    uint32_t element_size; // 0 when not known
    uint32_t number;       // of a parameter, from 1
    bool ended;            // its function has returned, or its block has exited
} Object;

// "'d_out'", "shared 'tile'", "a 32-byte local array"
void describe_object(Text *text, const Object *object);

// Equal for objects that the user thinks of as one: those from one allocating call, or one declaration.
uint64_t object_key(const Object *object);

// As object_key, but a variable of a kernel goes by its name alone, so it is the same in every block and frame.
uint64_t object_family(const Object *object);
