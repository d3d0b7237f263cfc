// The module that the dynamic loader consults, through LD_AUDIT, for each library that it seeks and each that it maps.
// The loader calls it under its own lock, and before the mapped object's constructors run.
#pragma once

#include "finding/protocol.h"
#include "inject/freestanding.h"

#include <link.h>

// Tells the launcher, and waits for its reply. `words` may be NULL.
void tell_launcher(Request request, const char *words);

// Likewise, with numbers, and then words that end at a NULL. Gives whether the reply holds anything.
enum { MAX_WORDS_TOLD = 24 };
bool tell_launcher_all(Request request, const uint64_t *numbers, size_t number_count, const char *const *words);

// If the object is the C library, sees that the programs which it starts are part of the run.
void follow_children(const struct link_map *object);

// The loader's search for a library that we wrap goes on until it finds NVIDIA's. That path is kept for ours, which is
// loaded in its place. This gives what la_objsearch does.
bool is_wrapped_library(const char *name);
const char *redirect_wrapped_library(const char *folder, const char *candidate);

// The path of our own library for the one that `wanted` names, or NULL. It lasts until the next call.
const char *redirect_library(const char *folder, const char *wanted);

// If the object holds a statically linked runtime, makes its entry points jump to those of the library `runtime`.
void take_over_runtime(const struct link_map *object, const char *runtime);

// Loads that library, if an object was taken over. The first call of an entry point does so too.
void bind_runtime(void);

// A function of the library `runtime`, which this loads; NULL if it cannot. Not for use under the loader's lock.
void *runtime_function(const char *runtime, const char *name);

// If the object is part of PyTorch or CuPy, which Python is importing, hooks into that. `runtime` is empty on a real
// GPU.
void hook_frameworks(const struct link_map *object, const char *libraries, const char *runtime);

// If the object is NVRTC or nvJitLink, sees that PTX travels with the machine code that it makes.
void hook_compilers(const struct link_map *object, const char *runtime);

// If the object is CUPTI, makes its functions fail.
void hook_profilers(const struct link_map *object, const char *runtime);

// For each library that the program links. It starts the process again if their thread-local storage would not fit.
void make_room_for_tls(const struct link_map *library, char **argv, char **environment);
