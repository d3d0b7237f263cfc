#include "cuda/torch/start.h"

#include "base/file.h"
#include "finding/finding.h"

#include <dlfcn.h>
#include <string.h>

#define PACKAGE "warpcheck_torch"

enum { PYTHON_FILE_INPUT = 257 };

// These are in Python's stable ABI, so one build serves every version. Gives false if Python has raised an exception.
static bool run_module(const char *source, const char *path) {
    void *(*compile)(const char *, const char *, int) = dlsym(RTLD_DEFAULT, "Py_CompileString");
    void *(*execute)(const char *, void *, const char *) = dlsym(RTLD_DEFAULT, "PyImport_ExecCodeModuleEx");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "Py_DecRef");
    if (!compile || !execute || !release) {
        finding_unchecked("PyTorch's own operators, since this Python is not CPython");
        return true;
    }
    void *code = compile(source, path, PYTHON_FILE_INPUT);
    void *module = code ? execute(PACKAGE, code, path) : NULL;
    release(code);
    release(module);
    return module;
}

void *warpcheck_torch_start(ModuleInit *init) {
    Dl_info self;
    Text path = {0}, source = {0};
    const char *name = dladdr((void *)run_module, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (name) text_printf(&path, "%.*s/" PACKAGE "/__init__.py", (int)(name - self.dli_fname), self.dli_fname);
    bool is_read = file_read(text_string(&path), &source);
    bool has_raised = is_read && !run_module(text_string(&source), text_string(&path));
    if (!is_read || has_raised) finding_our_failure("cannot load %s", text_string(&path));
    text_free(&path);
    text_free(&source);
    return has_raised ? NULL : init();
}
