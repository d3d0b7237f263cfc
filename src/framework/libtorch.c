#include "framework/libtorch.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// c10::SourceLocation, and libstdc++'s std::string.
typedef struct TorchLocation {
    const char *function, *file;
    uint32_t line;
} TorchLocation;

typedef struct CxxString {
    char *bytes;
    size_t length, capacity, unused;
} CxxString;

typedef struct CxxVtable {
    ptrdiff_t offset_to_top;
    void *type;
    void (*destroy)(void *object);
} CxxVtable;

enum { ERROR_ROOM = 1024 }; // several times the size of c10::Error

static void *library;

void warpcheck_torch_open(void *handle) { library = handle; }
void *libtorch_find(const char *symbol) { return dlsym(library, symbol); }

// The class adds nothing to c10::Error, and has no constructor of its own in the library. Returns if it cannot throw.
static void throw_out_of_memory(TorchLocation location, const char *message) {
    void *(*allocate)(size_t) = libtorch_find("__cxa_allocate_exception");
    void (*throw)(void *, void *, void (*)(void *)) = libtorch_find("__cxa_throw");
    void (*construct)(void *, TorchLocation, CxxString *) =
        libtorch_find("_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
    CxxVtable *vtable = libtorch_find("_ZTVN3c1016OutOfMemoryErrorE");
    if (!allocate || !throw || !construct || !vtable) return;
    CxxString words = {strdup(message), strlen(message), strlen(message)};
    if (!words.bytes) return;
    void **error = (void **)allocate(ERROR_ROOM);
    construct((void *)error, location, &words);
    if (words.bytes != (char *)&words.capacity) free(words.bytes); // it was not moved from
    *error = (void *)&vtable->destroy;
    throw((void *)error, vtable->type, vtable->destroy);
}

void libtorch_throw(bool is_out_of_memory, const char *message) {
    TorchLocation location = {"", "warpcheck"};
    if (is_out_of_memory) throw_out_of_memory(location, message);
    void (*fail)(const char *, const char *, uint32_t, const char *) =
        libtorch_find("_ZN3c106detail14torchCheckFailEPKcS2_jS2_");
    fail(location.function, location.file, location.line, message);
    __builtin_unreachable();
}
