#include "framework/start.h"

#include "base/file.h"
#include "check/host/heap.h"
#include "finding/channel.h"
#include "finding/finding.h"
#include "finding/launch_counts.h"
#include "finding/python_stack.h"

#include <dlfcn.h>
#include <string.h>

#define PACKAGE "warpcheck_hooks"
#define FORWARDER "/gpu/libcuda.so.1"

enum { PYTHON_FILE_INPUT = 257 };

// These are in Python's stable ABI, so one build serves every version. Gives false if Python has raised an exception.
static bool watch(const char *framework, const char *library, const char *source, const char *path) {
    void *(*compile)(const char *, const char *, int) = dlsym(RTLD_DEFAULT, "Py_CompileString");
    void *(*execute)(const char *, void *, const char *) = dlsym(RTLD_DEFAULT, "PyImport_ExecCodeModuleEx");
    void *(*call)(void *, const char *, const char *, ...) = dlsym(RTLD_DEFAULT, "PyObject_CallMethod");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "Py_DecRef");
    if (!compile || !execute || !call || !release) {
        finding_unchecked("the operators and memory pool of %s, since this Python is not CPython", framework);
        return true;
    }
    void *code = compile(source, path, PYTHON_FILE_INPUT);
    void *module = code ? execute(PACKAGE, code, path) : NULL;
    void *result = module ? call(module, "watch", "sy", framework, library) : NULL;
    release(code);
    release(module);
    release(result);
    return result;
}

// The length of the part of our library's path that names the folder of the package.
static int folder_length(const char *library) {
    const char *forwarder = library + strlen(library) - min_u64(strlen(library), strlen(FORWARDER));
    return (int)((strcmp(forwarder, FORWARDER) == 0 ? forwarder : strrchr(library, '/') ?: library) - library);
}

void *warpcheck_framework_start(const char *framework, ModuleInit *init) {
    if (strcmp(framework, "torch") == 0) heap_ignore_small_blocks();
    Dl_info self;
    const char *library = dladdr((void *)watch, &self) ? self.dli_fname : "";
    Text path = {0}, source = {0};
    text_printf(&path, "%.*s/" PACKAGE "/__init__.py", folder_length(library), library);
    bool is_read = file_read(text_string(&path), &source);
    bool has_raised = is_read && !watch(framework, library, text_string(&source), text_string(&path));
    if (!is_read || has_raised) finding_our_failure("cannot load %s", text_string(&path));
    text_free(&path);
    text_free(&source);
    return has_raised ? NULL : init();
}

// A launch is counted as run before it ceases to be pending, so for a moment it may count twice.
uint64_t warpcheck_run_launches(void) {
    static const RunCounter counters[] = {RUN_LAUNCHES_PENDING, RUN_LAUNCHES_CHECKED, RUN_LAUNCHES_LEFT_OUT};
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        count += __atomic_load_n(channel_run_counter(counters[i]), __ATOMIC_ACQUIRE);
    return count;
}

void warpcheck_torch_begin_backward(void) { python_stack_begin_backward(); }
void warpcheck_torch_end_backward(void) { python_stack_end_backward(); }
bool warpcheck_has_pending_launches(void) { return launches_are_pending(); }
void warpcheck_framework_unchecked(const char *what) { finding_unchecked("%s", what); }
void warpcheck_framework_failure(const char *what) { finding_our_failure("%s", what); }
