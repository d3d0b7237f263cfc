#include "check/bounds/bad_access.h"

#include "base/map.h"
#include "check/quirks.h"
#include "finding/host_frames.h"
#include "model/piece.h"
#include "model/tensor_note.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

// An address this small is a null pointer plus an index.
static const uint64_t null_reach = (uint64_t)4 << 20;
// An offset this large does not come from a loop that ran too far.
static const int64_t far_offset = (int64_t)1 << 30;

static bool is_host_memory(uint64_t address) {
    enum { PAGE = 4096 };
    unsigned char resident;
    return mincore((void *)(uintptr_t)(address / PAGE * PAGE), 1, &resident) == 0;
}

Object object_near(uint64_t address) {
    const Allocation *allocation = allocation_at(address);
    if (!allocation && address >= null_reach) allocation = allocation_nearest(address);
    if (!allocation) return (Object){.kind = OBJECT_NONE};
    if (allocation->has_pool && !allocation->freed) {
        static _Thread_local PieceView view;
        view = piece_at(address);
        if (view.is_in_pool) allocation = &view.piece;
    }
    return (Object){OBJECT_ALLOCATION, allocation, .address = allocation->address, .size = allocation->size,
                    .ended = allocation->freed};
}

static bool is_inside(const Object *object, uint64_t address, uint32_t size) {
    return size <= object->size && address - object->address <= object->size - size;
}

static bool is_read_only(const Object *object) {
    const Allocation *allocation = object->allocation;
    return allocation ? allocation->read_only || allocation->kind == ALLOCATION_CONSTANT
                      : object->kind == OBJECT_PARAMETER;
}

FindingKind bad_access_kind(const Object *object, uint64_t address, uint32_t size, AccessKind direction) {
    if (object->kind == OBJECT_NONE) return KIND_INVALID_POINTER;
    if (object->ended) return KIND_USE_AFTER_FREE;
    if (!is_inside(object, address, size)) return KIND_OUT_OF_BOUNDS;
    if (object->allocation && object->allocation->kind == ALLOCATION_ARRAY) return KIND_INVALID_POINTER;
    bool is_forbidden = (direction != ACCESS_READ && is_read_only(object)) ||
                        (object->allocation && object->allocation->closed_to && address % size == 0);
    return is_forbidden ? KIND_INVALID_POINTER : KIND_MISALIGNED_ACCESS;
}

// One finding in the making.
typedef struct Wording {
    Finding finding;
    const BadAccess *access;
    const LaunchShape *shape;
    const LaunchArguments *arguments;
    const char *verb, *object;
    Text launch_note;
} Wording;

static const char *verb_of(const BadAccess *access) {
    static const char *const verbs[] = {
        [ACCESS_READ] = "read", [ACCESS_WRITE] = "write", [ACCESS_ATOMIC] = "atomic update"};
    return verbs[access->direction];
}

static const char *preposition_of(const BadAccess *access) { return access->direction == ACCESS_WRITE ? "to" : "of"; }

static int64_t offset_of(const BadAccess *access, uint64_t address) {
    return (int64_t)(address - access->object.address);
}

static void hint_underflow(Wording *wording) {
    const BadAccess *access = wording->access;
    int64_t offset = offset_of(access, access->lowest);
    if (offset <= -far_offset)
        text_printf(&wording->finding.hint, "the index is hugely negative, as when a product overflows 32 bits; "
                                            "compute it in size_t or long long");
    else
        text_printf(&wording->finding.hint, "the index goes down to %" PRId64 "; guard the lower edge too",
                    (offset - access->size + 1) / (int64_t)access->size);
}

// Gives true when the object is too small for the work, rather than the index being wrong.
static bool hint_overflow(Wording *wording) {
    const BadAccess *access = wording->access;
    const Object *object = &access->object;
    Text *hint = &wording->finding.hint;
    uint64_t reach = offset_of(access, access->highest) + access->size, first = offset_of(access, access->lowest);
    uint64_t elements = object->size / access->size, reached = reach / access->size;
    uint64_t blocks = dim3_volume(wording->shape->config.grid),
             block_threads = dim3_volume(wording->shape->config.block);
    bool adjoins = first < object->size + access->size, is_global = object->kind == OBJECT_ALLOCATION;

    if (object->kind == OBJECT_DYNAMIC_SHARED) {
        text_printf(hint,
                    "the launch gives %" PRIu64 " bytes of dynamic shared memory and the kernel uses %" PRIu64
                    "; the third value in <<<grid, block, bytes>>> counts bytes%s",
                    object->size, reach,
                    object->size && reach < 2 * object->size ? "; if that is right, bound the index" : "");
        text_printf(&wording->launch_note, ", with %" PRIu64 " bytes of dynamic shared memory", object->size);
    } else if (first >= (uint64_t)far_offset + object->size) {
        text_printf(hint, "the index is huge, as when an unsigned value goes below zero or was never set");
    } else if (is_global && access->size > 1 && reach == object->size * access->size) {
        text_printf(hint,
                    "the size, %" PRIu64 ", is the number of elements, not of bytes; multiply it by the "
                    "element's size, %u",
                    object->size, access->size);
        return true;
    } else if (is_global && object->size == sizeof(void *) && reach >= 4 * object->size) {
        text_printf(hint,
                    "8 bytes is the size of a pointer; allocate the count times sizeof *pointer, not sizeof pointer");
        return true;
    } else if (is_global && object->allocation->pitch && reach > 2 * object->size) {
        text_printf(hint, "the pitch counts bytes; a row starts at (T *)((char *)base + row * pitch)");
    } else if (is_global && reached == blocks * block_threads && access->thread_set.first_block == blocks - 1 &&
               access->thread_set.threads > 1) {
        text_printf(&wording->launch_note, ", with %" PRIu64 " threads for %" PRIu64 " elements", reached, elements);
        text_printf(hint, "the last block has spare threads; guard the access with a bounds test%s",
                    reached == 2 * elements ? ", or check the element's type in the allocation's size" : "");
        return reached >= 2 * elements;
    } else if (adjoins && first < object->size) {
        text_printf(hint,
                    "only the first %" PRIu64
                    " of these %u bytes are inside; handle the last elements one by one, or round the size up",
                    object->size - first, access->size);
    } else if (adjoins && reached == elements + 1) {
        text_printf(hint, "this is one element past the last; look for <= in place of <, or a neighbour such as "
                          "[i + 1] that the bounds test does not cover");
    } else if (object->kind == OBJECT_SHARED && access->thread_set.first_block && reached > block_threads &&
               elements >= block_threads) {
        text_printf(hint, "the first block stays inside; each block has its own copy of a shared array, so index it by "
                          "threadIdx, without blockIdx");
    } else if (object->kind == OBJECT_SHARED && reached == block_threads) {
        text_printf(hint,
                    "the block has %" PRIu64 " threads, but the array has room for %" PRIu64
                    " elements; guard the access, or make the sizes agree",
                    block_threads, elements);
    } else if (adjoins) {
        text_printf(hint,
                    "there is room for %" PRIu64 " elements of this size, and the kernel reaches %" PRIu64
                    "; make it larger, or bound the index",
                    elements, reached);
        return is_global && reach >= 2 * object->size;
    } else {
        text_printf(hint,
                    "the index jumps %" PRIu64 " bytes past the end; check its stride, and whether it counts "
                    "bytes or elements",
                    first - object->size);
    }
    return false;
}

static void word_out_of_bounds(Wording *wording) {
    const BadAccess *access = wording->access;
    bool before = offset_of(access, access->address) < 0;
    text_printf(&wording->finding.message, "%s %s of %s", wording->verb, before ? "before the start" : "past the end",
                wording->object);
    if (before)
        hint_underflow(wording);
    else if (hint_overflow(wording)) // every kernel that uses it will overflow it alike
        wording->finding.key = hash_mix(object_key(&access->object), offset_of(access, access->highest));
    const SourcePoint *frames;
    size_t depth = site_frames(access->site, &frames);
    if (depth && quirk_applies(QUIRK_CUB_KERNEL, frames[depth - 1].function))
        wording->finding.key = object_key(&access->object);
}

static void word_misaligned(Wording *wording) {
    const BadAccess *access = wording->access;
    text_printf(&wording->finding.message, "misaligned %u-byte %s %s %s", access->size, wording->verb,
                preposition_of(access), wording->object);
    text_printf(&wording->finding.hint,
                "the address must be a multiple of %u and is %" PRIu64 " past one; pad the offset before casting the "
                "pointer to a wider type, or use narrower accesses",
                access->alignment, access->address % access->alignment);
}

static void word_use_after_free(Wording *wording) {
    const Object *object = &wording->access->object;
    const char *when = "it was freed";
    const char *hint = "a copy of the pointer outlived the memory; free it after its last use, or update the copy";
    if (object->kind == OBJECT_LOCAL) {
        when = "its function returned";
        hint = "a pointer to a local variable is good only until its function returns, and only in its own thread";
    } else if (object->kind == OBJECT_SHARED && !object->name) {
        when = "its kernel ended";
        hint =
            "this kernel has no shared memory, so the pointer was kept from an earlier one; shared memory lasts only "
            "as long as its block, so hand the data over in global memory";
    } else if (object->kind != OBJECT_ALLOCATION) {
        when = "its block exited";
        hint = "keep every block of the cluster alive with a cluster.sync() after the last remote access";
    } else if (object->allocation->kind == ALLOCATION_HEAP) {
        hint = "free it after its last use; if threads share it, put a __syncthreads() before the free";
    }
    text_printf(&wording->finding.message, "%s %s %s after %s", wording->verb, preposition_of(wording->access),
                wording->object, when);
    text_printf(&wording->finding.hint, "%s", hint);
    if (object->allocation) wording->finding.key = object_key(object);
}

// The number, from 1, of the argument that holds the nearest pointer at or below the address; 0 if none is near.
static unsigned argument_holding(const LaunchArguments *arguments, uint64_t address, uint64_t reach) {
    unsigned number = 0;
    for (size_t i = 0; arguments->function && i < arguments->function->parameter_count; i++) {
        const PtxVariable *parameter = &arguments->function->parameters[i];
        uint64_t value;
        for (uint64_t at = 0; at + sizeof value <= parameter->size; at += sizeof value) {
            memcpy(&value, arguments->bytes + parameter->offset + at, sizeof value);
            if (address - value >= reach || (address < null_reach && value)) continue;
            reach = address - value;
            number = i + 1;
        }
    }
    return number;
}

typedef struct TruncationSearch {
    uint32_t low_half;
    const Allocation *closest;
} TruncationSearch;

static void match_low_half(Allocation *allocation, void *context) {
    TruncationSearch *search = context;
    uint32_t offset = search->low_half - (uint32_t)allocation->address;
    if (offset < allocation->size &&
        (!search->closest || offset < search->low_half - (uint32_t)search->closest->address))
        search->closest = allocation;
}

// The allocation that the address would be in, had it kept its upper half.
static const Allocation *truncated_from(uint64_t address) {
    TruncationSearch search = {(uint32_t)address, NULL};
    allocation_each(match_low_half, &search);
    bool extended = address == (uint32_t)address || (int64_t)address == (int32_t)address;
    return search.closest && (extended || search.closest->size < (uint64_t)far_offset / 4) ? search.closest : NULL;
}

static bool reads_host_function_table(const BadAccess *access) {
    uint64_t entry;
    struct iovec to = {&entry, sizeof entry}, from = {(void *)(uintptr_t)access->address, sizeof entry};
    if (access->size != sizeof entry || !host_file_at(access->address)) return false;
    const HostFile *file = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof entry ? host_file_at(entry) : NULL;
    return file && file->code_start <= entry && entry < file->code_end;
}

static const char *host_pointer_advice(const Wording *wording, unsigned argument) {
    if (reads_host_function_table(wording->access))
        return "an object with virtual functions that was made on the host points to a table in host memory, so "
               "construct the object in a kernel";
    if (!argument)
        return "a structure copied to the device still holds its host pointers, so copy what they point to as well";
    if (strstr(wording->shape->kernel, "{lambda"))
        return "a lambda in a member function captures 'this', so capture [*this] or copies of the members; and "
               "what it points to must come from cudaMalloc or cudaMallocManaged";
    if (host_file_at(wording->access->address))
        return "in host code even a __device__ variable's name is a host address, and cudaGetSymbolAddress gives "
               "the device's; of any other global, pass a copy made with cudaMalloc and cudaMemcpy";
    if (wording->access->lowest == wording->access->highest)
        return "pass a single value by value, not by reference or address; for a result, use cudaMalloc or "
               "cudaMallocManaged";
    return "pass a copy made with cudaMalloc and cudaMemcpy, or use cudaMallocManaged";
}

static void word_stray_pointer(Wording *wording, Object *meant) {
    const BadAccess *access = wording->access;
    Finding *finding = &wording->finding;
    const LaunchArguments *arguments = wording->arguments;
    unsigned argument = argument_holding(arguments, access->lowest, far_offset);
    const char *sort = "wild";
    if (access->lowest < null_reach) {
        sort = "null";
        if (arguments->failed_malloc && !argument) {
            finding_at_site(finding, ROLE_ORIGIN, arguments->failed_malloc, "malloc gave a null pointer here");
            text_printf(&finding->hint,
                        "the device heap of %" PRIu64 " bytes ran out; test malloc's result, and raise "
                        "the limit with cudaDeviceSetLimit(cudaLimitMallocHeapSize, ...)",
                        arguments->heap_limit);
        } else {
            text_printf(&finding->hint, "the pointer was never set, or its allocation failed; a function that "
                                        "allocates for its caller must take the pointer's address");
        }
    } else if (is_host_memory(access->address)) {
        sort = "host";
        text_printf(&finding->hint, "a kernel cannot reach ordinary host memory; %s",
                    host_pointer_advice(wording, argument));
    } else if ((meant->allocation = truncated_from(access->address))) {
        sort = "truncated";
        text_printf(&finding->hint, "only its low 32 bits point into ");
        allocation_describe(&finding->hint, meant->allocation);
        text_printf(&finding->hint, "; keep device addresses in a pointer, uintptr_t or CUdeviceptr, not an int");
    } else {
        text_printf(&finding->hint, "the address belongs to no allocation; the pointer was never set, was "
                                    "overwritten, or has a far too large index");
    }
    text_printf(&finding->message, "%s through a %s pointer", wording->verb, sort);
    if (argument) text_printf(&wording->launch_note, ", with the %s pointer in argument %u", sort, argument);
}

static void word_forbidden(Wording *wording) {
    const Allocation *allocation = wording->access->object.allocation;
    if (allocation && allocation->closed_to && !is_read_only(&wording->access->object)) {
        text_printf(&wording->finding.message, "%s %s %s, which is on device %d and closed to this one", wording->verb,
                    preposition_of(wording->access), wording->object, allocation->device);
        text_printf(&wording->finding.hint,
                    "launch on that device (cudaSetDevice), or open its memory with cudaDeviceEnablePeerAccess");
        return;
    }
    text_printf(&wording->finding.message, "%s %s %s, which a kernel may %s", wording->verb,
                preposition_of(wording->access), wording->object,
                is_read_only(&wording->access->object) ? "only read" : "reach only through a texture or a surface");
    text_printf(&wording->finding.hint, "work on a copy in ordinary device memory");
}

static void describe_place(Wording *wording) {
    const BadAccess *access = wording->access;
    Text *details = &wording->finding.details;
    text_printf(details, "%u-byte %s at ", access->size, wording->verb);
    if (access->object.size || access->object.kind == OBJECT_DYNAMIC_SHARED)
        text_printf(details, "offset %" PRId64 " of %" PRIu64 " bytes", offset_of(access, access->address),
                    access->object.size);
    else
        text_printf(details, "address 0x%" PRIx64, access->address);
    text_printf(details, ", in ");
    describe_launch(details, wording->shape);
    text_printf(details, "\n");
    // Of a vector that straddles the end, the first element outside.
    int64_t offset = offset_of(access, access->address), size = (int64_t)access->object.size;
    if (access->object.allocation)
        tensor_describe_element(details, access->object.address, size, wording->shape->kernel,
                                offset < size && offset + access->size > size ? size : offset);
}

static bool same_line(const BadAccess *a, const BadAccess *b) {
    return site_line_key(a->site) == site_line_key(b->site);
}

static bool same_cause(const BadAccess *a, const BadAccess *b) {
    if (a->kind != b->kind) return false;
    if (same_line(a, b)) return true;
    if (a->object.kind == OBJECT_NONE && b->object.kind == OBJECT_NONE)
        return max_u64(a->lowest, b->lowest) - min_u64(a->lowest, b->lowest) < null_reach ||
               (is_host_memory(a->address) && is_host_memory(b->address));
    bool same_side = (offset_of(a, a->address) < 0) == (offset_of(b, b->address) < 0);
    if (object_key(&a->object) == object_key(&b->object)) return true;
    // One missing guard lets the same threads run past several arrays, one odd offset misaligns several, and one early
    // clean-up frees several.
    const ThreadSet *x = &a->thread_set, *y = &b->thread_set;
    if (x->threads != y->threads || x->first_block != y->first_block || x->first_thread != y->first_thread ||
        a->object.kind != b->object.kind)
        return false;
    bool same_index = offset_of(a, a->address) / a->size == offset_of(b, b->address) / b->size;
    if (a->kind == KIND_MISALIGNED_ACCESS) return same_index;
    return a->kind == KIND_USE_AFTER_FREE ||
           (a->kind == KIND_OUT_OF_BOUNDS && same_side && (x->threads > 1 || same_index));
}

static bool same_innermost_line(Site a, Site b) {
    const SourcePoint *x, *y;
    return site_frames(a, &x) && site_frames(b, &y) && x->file == y->file && x->line == y->line;
}

// A line that is reached through several calls may go wrong first through another one in each launch.
static bool count_as_repeat(const BadAccess *const *cause, size_t count, uint64_t occurrences) {
    for (size_t i = 0; i < count; i++)
        if ((!i || same_innermost_line(cause[i]->site, cause[0]->site)) &&
            finding_repeat(cause[0]->kind, site_line_key(cause[i]->site), occurrences))
            return true;
    return false;
}

// Adds the other lines of a cause, from the `skip`-th on, up to `most`.
static void add_other_lines(Finding *finding, const BadAccess *const *cause, size_t count, size_t skip, size_t most) {
    for (size_t i = 1, seen = 0; i < count && seen < most; i++) {
        size_t earlier = 0;
        while (earlier < i && !same_line(cause[earlier], cause[i])) earlier++;
        if (earlier < i || seen++ < skip) continue;
        Text object = {0};
        describe_object(&object, &cause[i]->object);
        finding_at_site(finding, ROLE_OTHER_ACCESS, cause[i]->site, "the same fault in a %s%s%s", verb_of(cause[i]),
                        cause[i]->object.kind ? " of " : "", cause[i]->object.kind ? text_string(&object) : "");
        text_free(&object);
    }
}

static void report_cause(const BadAccess *const *cause, size_t count, const LaunchShape *shape,
                         const LaunchArguments *arguments) {
    // An unrolled loop or a split structure spreads one line's accesses over several records.
    BadAccess whole = *cause[0];
    uint64_t total = whole.reported + whole.thread_set.occurrences;
    for (size_t i = 1; i < count; i++) {
        if (cause[i]->object.address != whole.object.address || !same_line(cause[i], &whole)) continue;
        whole.lowest = min_u64(whole.lowest, cause[i]->lowest);
        whole.highest = max_u64(whole.highest, cause[i]->highest);
        whole.reported = max_u64(whole.reported, cause[i]->reported);
        total = max_u64(total, cause[i]->reported + cause[i]->thread_set.occurrences);
        whole.thread_set.threads = max_u64(whole.thread_set.threads, cause[i]->thread_set.threads);
    }
    whole.thread_set.occurrences = total - whole.reported;
    uint64_t line_key = site_line_key(whole.site);
    if (!whole.thread_set.occurrences || count_as_repeat(cause, count, whole.thread_set.occurrences)) return;

    Text object = {0};
    describe_object(&object, &whole.object);
    Wording wording = {
        {whole.kind, SEVERITY_ERROR, line_key}, &whole, shape, arguments, verb_of(&whole), text_string(&object)};
    Finding *finding = &wording.finding;
    finding_at_site(finding, ROLE_ACCESS, whole.site, "%s", "");
    add_other_lines(finding, cause, count, 0, 1);
    if (whole.origin && site_line_key(whole.origin) != line_key)
        finding_at_site(finding, ROLE_ORIGIN, whole.origin, "the offset that puts it off is added here");
    Object meant = whole.object;
    if (whole.kind == KIND_OUT_OF_BOUNDS)
        word_out_of_bounds(&wording);
    else if (whole.kind == KIND_MISALIGNED_ACCESS)
        word_misaligned(&wording);
    else if (whole.kind == KIND_USE_AFTER_FREE)
        word_use_after_free(&wording);
    else if (whole.object.kind == OBJECT_NONE)
        word_stray_pointer(&wording, &meant);
    else
        word_forbidden(&wording);

    describe_place(&wording);
    finding_set_threads(finding, shape, &whole.thread_set);
    if (whole.object.kind != OBJECT_NONE) {
        finding->extent.object = wording.object;
        finding->extent.object_size = whole.object.size;
        finding->extent.lowest_offset = offset_of(&whole, whole.lowest);
        finding->extent.highest_offset = offset_of(&whole, whole.highest) + whole.size - 1;
    }
    if (meant.allocation) finding_at_allocation(finding, meant.allocation);
    finding_at_host(finding, ROLE_LAUNCH, shape->stack, "launched here%s", text_string(&wording.launch_note));
    add_other_lines(finding, cause, count, 1, FINDING_LOCATIONS);
    finding_send(finding);
    text_free(&wording.launch_note);
    text_free(&object);
}

void bad_accesses_report(const BadAccess *accesses, size_t count, const LaunchShape *shape,
                         const LaunchArguments *arguments) {
    if (!count) return;
    // Each cause in turn is gathered at the front of what is left.
    const BadAccess **order = calloc(count, sizeof(const BadAccess *));
    if (!order) {
        finding_our_failure("no memory to report a kernel's bad accesses");
        return;
    }
    for (size_t i = 0; i < count; i++) order[i] = &accesses[i];
    for (size_t start = 0, end; start < count; start = end) {
        end = start + 1;
        for (size_t member = start; member < end; member++) {
            for (size_t i = end; i < count; i++) {
                const BadAccess *candidate = order[i];
                if (!same_cause(order[member], candidate)) continue;
                memmove(order + end + 1, order + end, (i - end) * sizeof(const BadAccess *));
                order[end++] = candidate;
            }
        }
        report_cause(order + start, end - start, shape, arguments);
    }
    free(order);
}
