#include "finding/python_stack.h"

#include "base/map.h"
#include "base/scan.h"
#include "finding/stack/python_frames.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

enum { MAX_FRAMES = 100 };

static const HostFile *interpreter;

static void find_interpreter(void) {
    uintptr_t address = python_find_interpreter();
    if (address) interpreter = host_file_at(address);
}

const HostFile *python_interpreter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_interpreter);
    return interpreter;
}

// A code object's address may be used again, but hardly along with those of its two names.
static uint64_t own_key(void) {
    uint64_t key = 0;
    PythonFrame frame = {0};
    for (size_t i = 0; i < MAX_FRAMES && python_next_frame(&frame); i++)
        key = hash_mix(key + (uintptr_t)frame.file * 3 + (uintptr_t)frame.function * 5,
                       (uintptr_t)frame.code ^ (uint64_t)frame.position << 44);
    return key;
}

static void append_own(Text *lines) {
    PythonFrame frame = {0};
    for (size_t i = 0; i < MAX_FRAMES && python_next_frame(&frame); i++) {
        int line = python_frame_line(&frame);
        if (line < 1) continue;
        text_printf(lines, "  File \"");
        python_append_string(lines, frame.file);
        text_printf(lines, "\", line %d in ", line);
        python_append_string(lines, frame.function);
        text_printf(lines, "\n");
    }
}

// The frames of the one thread that waits for a backward pass. With no such thread, or several, `key` is 0.
static struct {
    pthread_mutex_t lock;
    unsigned callers;
    uint64_t key, key_of_lines;
    Text lines;
} backward = {PTHREAD_MUTEX_INITIALIZER};

static bool is_autograd_thread(void) {
    static const char prefix[] = "pt_autograd";
    static _Thread_local char name[16];
    if (!*name) prctl(PR_GET_NAME, name);
    return starts_with(name, prefix);
}

static uint64_t backward_key(void) {
    uint64_t key = __atomic_load_n(&backward.key, __ATOMIC_RELAXED);
    return key && is_autograd_thread() ? key : 0;
}

void python_stack_begin_backward(void) {
    if (!python_interpreter() || is_autograd_thread()) return;
    pthread_mutex_lock(&backward.lock);
    uint64_t key = backward.callers++ ? 0 : own_key();
    if (key && key != backward.key_of_lines) {
        text_free(&backward.lines);
        append_own(&backward.lines);
        backward.key_of_lines = key;
    }
    __atomic_store_n(&backward.key, key, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&backward.lock);
}

void python_stack_end_backward(void) {
    if (!python_interpreter() || is_autograd_thread()) return;
    pthread_mutex_lock(&backward.lock);
    backward.callers--;
    __atomic_store_n(&backward.key, 0, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&backward.lock);
}

uint64_t python_stack_key(void) { return python_interpreter() ? own_key() + backward_key() * 3 : 0; }

void python_stack_append(Text *lines) {
    if (python_interpreter()) append_own(lines);
    if (!backward_key()) return;
    pthread_mutex_lock(&backward.lock);
    text_append(lines, backward.lines.bytes, backward.lines.length);
    pthread_mutex_unlock(&backward.lock);
}
