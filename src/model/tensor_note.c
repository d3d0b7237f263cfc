#include "model/tensor_note.h"

#include "base/map.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum { SLOTS = 4096 };

// A note takes the place of any other with the same slot. A card's addresses are used again, so the key holds the size.
static struct {
    uint64_t key;
    TensorView view;
} slots[SLOTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void reset_in_child(void) { pthread_mutex_init(&lock, NULL); }
__attribute__((constructor)) static void register_fork_handler(void) { pthread_atfork(NULL, NULL, reset_in_child); }

static uint64_t key_of(uint64_t address, uint64_t size, const char *kernel) {
    uint64_t key = hash_mix(address, size);
    return kernel ? hash_string(key, kernel) : key;
}

static TensorView *put_locked(uint64_t key, const TensorView *view) {
    slots[key % SLOTS].key = key;
    return memcpy(&slots[key % SLOTS].view, view, sizeof *view);
}

static bool find(uint64_t key, TensorView *view) {
    pthread_mutex_lock(&lock);
    bool is_there = slots[key % SLOTS].key == key;
    if (is_there) *view = slots[key % SLOTS].view;
    pthread_mutex_unlock(&lock);
    return is_there;
}

static bool fills(const TensorView *view, uint64_t size) {
    uint64_t bytes = view->element_size;
    for (int64_t axis = 0; axis < view->rank; axis++) bytes *= view->strides[axis] ? view->sizes[axis] : 1;
    return !view->offset && bytes == size;
}

static bool is_expanded(const TensorView *view) {
    for (int64_t axis = 0; axis < view->rank; axis++)
        if (!view->strides[axis] && view->sizes[axis] > 1) return true;
    return false;
}

void tensor_note(uint64_t address, uint64_t size, const char *kernel, const TensorView *view) {
    if (view->rank < 0 || view->rank > TENSOR_MAX_RANK || view->element_size < 1) return;
    pthread_mutex_lock(&lock);
    if (kernel) put_locked(key_of(address, size, kernel), view);
    if (fills(view, size)) put_locked(key_of(address, size, NULL), view)->name[0] = '\0';
    pthread_mutex_unlock(&lock);
}

static void append_list(Text *text, const int64_t *numbers, int64_t count) {
    text_printf(text, "[");
    for (int64_t i = 0; i < count; i++) text_printf(text, "%s%" PRId64, i ? ", " : "", numbers[i]);
    text_printf(text, "]");
}

static void append_type(Text *text, const TensorView *view) {
    text_printf(text, "%s %.*s tensor of shape ", *view->dtype == 'i' ? "an" : "a", TENSOR_NAME_BYTES, view->dtype);
    append_list(text, view->sizes, view->rank);
}

bool tensor_describe(Text *text, uint64_t address, uint64_t size) {
    TensorView view;
    if (!find(key_of(address, size, NULL), &view)) return false;
    append_type(text, &view);
    return true;
}

static int64_t divide_down(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// The axes go by falling stride, so what lies outside the tensor shows in the outermost. Gives false for an element
// that the strides step over.
static bool find_index(const TensorView *view, int64_t element, int64_t *index) {
    for (uint32_t done = 0;;) {
        int64_t widest = -1;
        for (int64_t axis = 0; axis < view->rank; axis++)
            if (!(done >> axis & 1) && view->strides[axis] > 0 && (view->sizes[axis] > 1 || !done) &&
                (widest < 0 || view->strides[axis] > view->strides[widest]))
                widest = axis;
        if (widest < 0) return !element;
        done |= 1u << widest;
        index[widest] = divide_down(element, view->strides[widest]);
        element -= index[widest] * view->strides[widest];
    }
}

void tensor_describe_element(Text *lines, uint64_t address, uint64_t size, const char *kernel, int64_t offset) {
    TensorView view;
    if (!find(key_of(address, size, kernel), &view) && !find(key_of(address, size, NULL), &view)) return;
    int64_t element = divide_down(offset, view.element_size) - view.offset, index[TENSOR_MAX_RANK] = {0};
    if (view.rank && find_index(&view, element, index)) {
        text_printf(lines, "that is index ");
        append_list(lines, index, view.rank);
        text_printf(lines, " of ");
    } else {
        text_printf(lines, "that is %" PRId64 " element%s from the start of ", element, plural(element));
    }
    if (*view.name) text_printf(lines, "'%.*s', ", TENSOR_NAME_BYTES, view.name);
    append_type(lines, &view);
    if (!fills(&view, size) || is_expanded(&view)) {
        text_printf(lines, " and strides ");
        append_list(lines, view.strides, view.rank);
    }
    if (is_expanded(&view)) text_printf(lines, ", which is expanded");
    text_printf(lines, "\n");
}
