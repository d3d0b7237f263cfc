// The libraries' statuses, and the loading of the host's libraries that do the arithmetic.
#include "cuda/libs/library.h"

#include "finding/settings.h"
#include "finding/signals.h"

#include <dlfcn.h>
#include <sys/prctl.h>

Provider openblas = {"libopenblas.so.0", "libopenblas0", "openblas_set_num_threads"};

static _Thread_local unsigned chosen_major;

void library_choose_major(unsigned major) { chosen_major = major; }
unsigned library_major(void) { return chosen_major; }

CUresult library_call_routine(const CudaLibrary *library, const ApiEntry *entry, va_list arguments) {
    if (entry->traits & CALL_RETIRED)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "the virtual device does not have %s" ON_A_REAL_GPU,
                                library->retired);
    CUresult result;
    if (library->call_routine && library->call_routine(entry->name, arguments, &result)) return result;
    return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "the virtual device does not have this routine" ON_A_REAL_GPU);
}

int library_status(const CudaLibrary *library, CUresult result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY && !call_is_explained())
        finding_our_failure("no memory to serve %s", call_name());
    const LibraryStatus *status = library->statuses;
    while (status->cause != result && status->cause != FAILED_OTHERWISE) status++;
    return status->code;
}

const LibraryStatus *library_status_coded(const CudaLibrary *library, int code) {
    static const LibraryStatus unknown = {.name = "<unknown>", "<unknown>"};
    const LibraryStatus *status = library->statuses;
    while (status->code != code && status->cause != FAILED_OTHERWISE) status++;
    return status->code == code ? status : &unknown;
}

CUresult library_property(int version, libraryPropertyType type, int *value) {
    CUresult result = CHECK_OUT(value);
    if (result) return result;
    switch (type) {
    case MAJOR_VERSION: *value = version / 10000; break;
    case MINOR_VERSION: *value = version / 100 % 100; break;
    case PATCH_LEVEL: *value = version % 100; break;
    default: return FAIL_VALUE("%d is no libraryPropertyType", (int)type);
    }
    return CUDA_SUCCESS;
}

CUresult library_short_version(int version, int *value) {
    CUresult result = CHECK_OUT(value);
    if (!result) *value = version / 10000 * 1000 + version % 10000;
    return result;
}

// Threads that the library starts inherit a name and a signal mask. With ours, they count as ours and not as the
// program's, which could yet end a kernel's wait.
static void load(Provider *provider) {
    provider->handle = dlopen(provider->soname, RTLD_LAZY | RTLD_NOLOAD);
    if (provider->handle) return; // the program's own, and set up as it likes
    char name[16] = "";
    sigset_t mask = signals_hold();
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, "warpcheck");
    provider->handle = dlopen(provider->soname, RTLD_LAZY);
    void (*set_threads)(int) =
        provider->handle && provider->thread_setter ? dlsym(provider->handle, provider->thread_setter) : NULL;
    if (set_threads) set_threads((int)settings()->jobs);
    prctl(PR_SET_NAME, name);
    signals_release(&mask);
}

void *provider_function(Provider *provider, const char *name) {
    if (!provider->handle) load(provider);
    void *function = provider->handle ? dlsym(provider->handle, name) : NULL;
    if (!function)
        FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED,
                         "the virtual device does this arithmetic with %s, which it cannot use: %s\n"
                         "hint: install it (on Debian and Ubuntu, %s), or use --device gpu",
                         provider->soname, dlerror(), provider->package);
    return function;
}
