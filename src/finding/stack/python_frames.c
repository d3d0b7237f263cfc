// The documented ways to walk frames need the interpreter's lock, which the caller may have let go and which we must
// not wait for. But a thread's own frames cannot change while it is in a call to us, so we read them in place, as
// sampling profilers do. The functions of Python's that are called here only read, too.
#include "finding/stack/python_frames.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { NONE = -1, FROM_DEBUG_OFFSETS = -2 };

// Offsets in bytes.
typedef struct FrameLayout {
    long minor;           // the first version that has it
    int in_thread_state;  // of the innermost frame, or of a _PyCFrame
    int in_c_frame;       // of the innermost frame there
    int previous, code;   // in a frame
    int index, pointer;   // of the instruction; without either, Python has a function that gives its position
    int bytecode_in_code; // what the pointer counts from
} FrameLayout;

static const FrameLayout layouts[] = {
    {10, 24, NONE, 24, 32, 96, NONE},
    {11, 56, 8, 48, 32, NONE, 56, 184},
    {12, 56, 0, 8, 0, NONE, NONE},
    {13, FROM_DEBUG_OFFSETS, NONE, 8, 0, NONE, NONE},
};

enum { BYTES_IN_INSTRUCTION = 2, REFERENCE_TAGS = 3 };

static struct {
    void *(*thread_state)(void); // NULL unless frames can be read
    int (*position)(const void *frame);
    int (*line)(void *code, int position);
    ptrdiff_t (*length)(void *string);
    uint32_t (*character)(void *string, ptrdiff_t index);
    const void *none;
    FrameLayout layout;
    int file_in_code, name_in_code;
} python;

static void *pointer_at(const void *record, int offset) { return *(void *const *)((const char *)record + offset); }
static int int_at(const void *record, int offset) { return *(const int *)((const char *)record + offset); }

// From 3.13 on, _PyRuntime starts with a table of offsets for debuggers. It grows with each version, but the thread
// state's part always gives those of `prev`, `next` and `interp`, and then the one that we want.
static int innermost_frame_offset(void) {
    enum { SEARCHED_WORDS = 64 };
    static const uint64_t before[] = {0, 8, 16};
    const uint64_t *table = dlsym(RTLD_DEFAULT, "_PyRuntime");
    if (!table || memcmp(table, "xdebugpy", sizeof *table) != 0) return NONE;
    for (const uint64_t *at = table + 1; at < table + SEARCHED_WORDS; at++)
        if (!memcmp(at, before, sizeof before) && at[COUNT_OF(before)] < at[-1]) return (int)at[COUNT_OF(before)];
    return NONE;
}

static int code_member_offset(const char *name) {
    enum { PY_TP_MEMBERS = 72 };
    typedef struct MemberDefinition {
        const char *name;
        int type;
        ptrdiff_t offset;
        int flags;
        const char *doc;
    } MemberDefinition;
    const MemberDefinition *(*get_slot)(void *type, int slot) = dlsym(RTLD_DEFAULT, "PyType_GetSlot");
    void *type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    for (const MemberDefinition *member = get_slot && type ? get_slot(type, PY_TP_MEMBERS) : NULL;
         member && member->name; member++)
        if (!strcmp(member->name, name)) return (int)member->offset;
    return NONE;
}

static bool learn_layout(void) {
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *version = get_version ? get_version() : "";
    long minor = strncmp(version, "3.", 2) ? 0 : strtol(version + 2, NULL, 10);
    if (minor < layouts->minor) return false;
    FrameLayout *layout = &python.layout;
    for (size_t i = 0; i < COUNT_OF(layouts) && layouts[i].minor <= minor; i++) *layout = layouts[i];
    if (layout->in_thread_state == FROM_DEBUG_OFFSETS) layout->in_thread_state = innermost_frame_offset();
    python.position = dlsym(RTLD_DEFAULT, "PyUnstable_InterpreterFrame_GetLasti");
    python.line = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.length = dlsym(RTLD_DEFAULT, "PyUnicode_GetLength");
    python.character = dlsym(RTLD_DEFAULT, "PyUnicode_ReadChar");
    python.none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct");
    python.file_in_code = code_member_offset("co_filename");
    python.name_in_code = code_member_offset("co_name");
    return layout->in_thread_state != NONE && (python.position || layout->index != NONE || layout->pointer != NONE) &&
           python.line && python.length && python.character && python.none && python.file_in_code != NONE &&
           python.name_in_code != NONE;
}

uintptr_t python_find_interpreter(void) {
    void *thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    if (thread_state && learn_layout()) python.thread_state = thread_state;
    dlerror(); // the program must not find our failure there
    return (uintptr_t)thread_state;
}

static const void *innermost_frame(void) {
    const void *state = python.thread_state ? python.thread_state() : NULL;
    const void *frame = state ? pointer_at(state, python.layout.in_thread_state) : NULL;
    return frame && python.layout.in_c_frame != NONE ? pointer_at(frame, python.layout.in_c_frame) : frame;
}

bool python_next_frame(PythonFrame *frame) {
    const FrameLayout *layout = &python.layout;
    const void *record = frame->record ? pointer_at(frame->record, layout->previous) : innermost_frame();
    for (; record; record = pointer_at(record, layout->previous)) {
        char *code = pointer_at(record, layout->code);
        code -= (uintptr_t)code & REFERENCE_TAGS;
        if (!code || code == python.none) continue; // it marks an entry from C
        int position = layout->index != NONE ? int_at(record, layout->index) * BYTES_IN_INSTRUCTION
                       : layout->pointer != NONE
                           ? (int)((char *)pointer_at(record, layout->pointer) - code - layout->bytecode_in_code)
                           : python.position(record);
        *frame = (PythonFrame){record, code, pointer_at(code, python.file_in_code),
                               pointer_at(code, python.name_in_code), position};
        return true;
    }
    return false;
}

int python_frame_line(const PythonFrame *frame) { return python.line(frame->code, frame->position); }

void python_append_string(Text *text, void *string) {
    for (ptrdiff_t i = 0, length = python.length(string); i < length; i++) {
        uint32_t character = python.character(string, i);
        if (character >= ' ' && character <= '~' && character != '\\' && character != '"')
            text_append(text, &(char){(char)character}, 1);
        else
            text_printf(text, character <= UINT8_MAX ? "\\x%02x" : "\\U%08x", character);
    }
}
