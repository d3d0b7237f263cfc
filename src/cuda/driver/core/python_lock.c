#include "cuda/driver/core/python_lock.h"

#include <dlfcn.h>
#include <stddef.h>

static bool is_lock_wanted;
static struct {
    void *(*own_state)(void), *(*running_state)(void), *(*release)(void);
    void (*acquire)(void *state);
} python;

void python_lock_set_wanted(bool is_wanted) { is_lock_wanted = is_wanted && python.running_state; }

void python_lock_find(void) {
    python.own_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.release = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    python.acquire = dlsym(RTLD_DEFAULT, "PyEval_RestoreThread");
    // The name changed in 3.13.
    python.running_state =
        dlsym(RTLD_DEFAULT, "_PyThreadState_UncheckedGet") ?: dlsym(RTLD_DEFAULT, "PyThreadState_GetUnchecked");
}

void *python_lock_lend(void) {
    void *own = is_lock_wanted ? python.own_state() : NULL;
    return own && own == python.running_state() ? python.release() : NULL;
}

void python_lock_take_back(void *lent) { python.acquire(lent); }
