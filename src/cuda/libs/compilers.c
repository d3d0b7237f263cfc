// Makes PTX travel with the machine code that NVRTC and nvJitLink give a program, which then loads only that code.
// Each module's PTX is one more section of the cubin, which stays valid for a real GPU, in a cache too.
#include "cuda/libs/compiler_hooks.h"

#include "base/file.h"
#include "base/map.h"
#include "base/scan.h"
#include "cuda/libs/rtc_sources.h"
#include "finding/finding.h"
#include "ptx/cubin.h"
#include "ptx/fatbin.h"

#include <pthread.h>
#include <string.h>

// From nvJitLink.h, which CUDA's smaller installations lack.
enum { INPUT_LTOIR = 3, INPUT_OBJECT = 5, INPUT_LIBRARY = 6 };

typedef ARRAY(Text) PtxTexts;

static void modules_free(PtxTexts *modules) {
    ARRAY_EACH (module, modules) text_free(module);
    ARRAY_FREE(modules);
}

// Takes the text over.
static void modules_add(PtxTexts *modules, Text *ptx) {
    if (!ptx->failed && (!ptx->length || ARRAY_PUSH(modules, *ptx))) return;
    text_free(ptx);
    finding_our_failure("no memory to keep the PTX of a run-time compilation");
}

static int pass_on(const CompilerHook *hook, const uint64_t *arguments) {
    return hook->real(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

static int call(const CompilerHook *hook, CompilerFunction function, uint64_t handle, const void *pointer) {
    return hook->library[function] ? hook->library[function](handle, (uintptr_t)pointer, 0, 0, 0, 0) : -1;
}

// For the pairs of functions of which the first gives a size, and the next the bytes. Empty if there are none.
static Text fetch_output(const CompilerHook *hook, CompilerFunction size_function, uint64_t handle) {
    size_t size = 0;
    if (call(hook, size_function, handle, &size) || !size) return (Text){0};
    Text output = {calloc(size + 1, 1), size, size + 1};
    if (!output.bytes) return (Text){.failed = true};
    if (call(hook, size_function + 1, handle, output.bytes)) text_free(&output);
    return output;
}

// Answers the call for a cubin's size, or for its bytes.
static int give_cubin(const CompilerHook *hook, CompilerFunction size_function, const PtxTexts *modules,
                      const uint64_t *arguments) {
    void *out = (void *)arguments[1];
    if (!out) return pass_on(hook, arguments);
    Text cubin = fetch_output(hook, size_function, arguments[0]);
    cubin_carry_ptx(&cubin, modules->items, modules->count);
    int result = 0;
    if (cubin.failed) finding_our_failure("no memory to keep the PTX of a run-time compilation");
    if (cubin.failed || !cubin.length)
        result = pass_on(hook, arguments);
    else if (hook->function == size_function)
        *(size_t *)out = cubin.length;
    else
        memcpy(out, cubin.bytes, cubin.length);
    text_free(&cubin);
    return result;
}

static int give_compiled_cubin(const CompilerHook *hook, const uint64_t *arguments) {
    PtxTexts modules = {0};
    Text ptx = fetch_output(hook, RTC_PTX_SIZE, arguments[0]);
    modules_add(&modules, &ptx);
    int result = give_cubin(hook, RTC_CUBIN_SIZE, &modules, arguments);
    modules_free(&modules);
    return result;
}

static int follow_sources(const CompilerHook *hook, const uint64_t *arguments) {
    const uint64_t *handle = (const uint64_t *)arguments[0]; // for the two that take its address
    if (hook->function == RTC_DESTROY && handle) rtc_sources_end(*handle);
    int result = pass_on(hook, arguments);
    if (!result && hook->function == RTC_CREATE && handle) rtc_sources_begin(*handle, arguments);
    if (result || hook->function != RTC_COMPILE || !rtc_sources_are_kept(arguments[0])) return result;
    Text ptx = fetch_output(hook, RTC_PTX_SIZE, arguments[0]);
    rtc_sources_compiled(arguments[0], text_string(&ptx));
    text_free(&ptx);
    return 0;
}

// nvJitLink turns intermediate code into a cubin or into PTX, but not both. So a second link makes the PTX.
typedef struct JitLink {
    uint64_t ptx_link; // 0 without -lto
    bool ptx_link_has_input;
    unsigned architecture;
    PtxTexts modules;
} JitLink;

static pthread_mutex_t links_lock = PTHREAD_MUTEX_INITIALIZER;
static Map links;

static JitLink *find_link(uint64_t handle, bool forgets) {
    pthread_mutex_lock(&links_lock);
    JitLink *link = map_get(&links, handle);
    if (link && forgets) map_remove(&links, handle);
    pthread_mutex_unlock(&links_lock);
    return link;
}

static void open_link(const CompilerHook *hook, uint64_t handle, uint32_t count, const char *const *options) {
    JitLink *link = calloc(1, sizeof *link);
    const char **ptx_options = calloc(count + (size_t)1, sizeof *ptx_options);
    pthread_mutex_lock(&links_lock);
    bool is_kept = link && ptx_options && map_put(&links, handle, link);
    pthread_mutex_unlock(&links_lock);
    bool optimises = false;
    for (uint32_t i = 0; is_kept && i < count; i++) {
        ptx_options[i] = options[i];
        optimises |= !strcmp(options[i], "-lto");
        if (starts_with(options[i], "-arch="))
            link->architecture = strtoul(options[i] + strcspn(options[i], "0123456789"), NULL, 10);
    }
    if (optimises) {
        ptx_options[count] = "-ptx";
        if (hook->real((uintptr_t)&link->ptx_link, count + 1, (uintptr_t)ptx_options, 0, 0, 0)) link->ptx_link = 0;
    }
    free(ptx_options);
    if (is_kept) return;
    free(link);
    finding_our_failure("no memory to follow a run-time link");
}

static void close_link(const CompilerHook *hook, JitLink *link) {
    if (!link) return;
    if (link->ptx_link) hook->real((uintptr_t)&link->ptx_link, 0, 0, 0, 0, 0);
    modules_free(&link->modules);
    free(link);
}

// Gives whether the image had any.
static bool keep_ptx_of(JitLink *link, const void *bytes, size_t size) {
    Image image;
    PtxError error = {0};
    if (!image_read(bytes, size, &image, &error)) return false;
    size_t before = link->modules.count;
    bool is_unpacked = image_unpack_ptx(&image, link->architecture, &error);
    for (unsigned unit = 0; is_unpacked && unit < image.unit_count; unit++) {
        const ImageEntry *entry = image_choose(&image, unit, IMAGE_ENTRY_PTX, link->architecture)
                                      ?: image_choose(&image, unit, IMAGE_ENTRY_PTX, 0);
        Text ptx = {0};
        if (entry && image_entry_content(entry, &ptx, &error))
            modules_add(&link->modules, &ptx);
        else
            text_free(&ptx);
    }
    image_free(&image);
    return link->modules.count > before;
}

static void add_input(const CompilerHook *hook, JitLink *link, uint32_t type, const void *bytes, size_t size) {
    bool has_ptx = false;
    const void *fatbin;
    if (type == INPUT_OBJECT || type == INPUT_LIBRARY)
        for (size_t cursor = 0, length; image_find_fatbin(bytes, size, &cursor, &fatbin, &length);)
            has_ptx |= keep_ptx_of(link, fatbin, length);
    else if (type != INPUT_LTOIR)
        has_ptx = keep_ptx_of(link, bytes, size);
    if (!has_ptx && link->ptx_link)
        link->ptx_link_has_input |=
            !hook->library[LINK_ADD_DATA](link->ptx_link, type, (uintptr_t)bytes, size, (uintptr_t) "", 0);
}

static void add_file(const CompilerHook *hook, JitLink *link, uint32_t type, const char *path) {
    Text content = {0};
    if (file_read(path, &content)) add_input(hook, link, type, content.bytes, content.length);
    text_free(&content);
}

static int give_linked_cubin(const CompilerHook *hook, JitLink *link, const uint64_t *arguments) {
    size_t size = 0;
    bool is_complete = !call(hook, LINK_CUBIN_SIZE, arguments[0], &size);
    if (is_complete && link->ptx_link_has_input && !call(hook, LINK_COMPLETE, link->ptx_link, NULL)) {
        Text ptx = fetch_output(hook, LINK_PTX_SIZE, link->ptx_link);
        modules_add(&link->modules, &ptx);
    }
    link->ptx_link_has_input &= !is_complete;
    return give_cubin(hook, LINK_CUBIN_SIZE, &link->modules, arguments);
}

static int serve(const CompilerHook *hook, const uint64_t *arguments) {
    CompilerFunction function = hook->function;
    if (function == RTC_CREATE || function == RTC_COMPILE || function == RTC_DESTROY)
        return follow_sources(hook, arguments);
    if (function == RTC_CUBIN_SIZE || function == RTC_CUBIN) return give_compiled_cubin(hook, arguments);
    const uint64_t *handle = (const uint64_t *)arguments[0]; // for the two that take its address
    if (function == LINK_DESTROY && handle) close_link(hook, find_link(*handle, true));
    JitLink *link = function == LINK_CREATE || function == LINK_DESTROY ? NULL : find_link(arguments[0], false);
    if (link && (function == LINK_CUBIN_SIZE || function == LINK_CUBIN))
        return give_linked_cubin(hook, link, arguments);
    int result = pass_on(hook, arguments);
    if (result) return result;
    if (function == LINK_CREATE && handle) open_link(hook, *handle, arguments[1], (const char *const *)arguments[2]);
    if (link && function == LINK_ADD_DATA)
        add_input(hook, link, arguments[1], (const void *)arguments[2], arguments[3]);
    if (link && function == LINK_ADD_FILE) add_file(hook, link, arguments[1], (const char *)arguments[2]);
    return 0;
}

int warpcheck_compiler_call(const CompilerHook *hook, const uint64_t *arguments) {
    static _Thread_local bool is_inside; // one entry point of a library may call another
    if (is_inside) return pass_on(hook, arguments);
    is_inside = true;
    int result = serve(hook, arguments);
    is_inside = false;
    return result;
}
