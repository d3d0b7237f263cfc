#include "check/bounds/bad_tensor_copy.h"

#include "base/map.h"
#include "check/bounds/bad_access.h"

#include <inttypes.h>

FindingKind bad_tensor_copy_kind(const BadTensorCopy *copy) {
    if (copy->problem != TENSOR_BAD_ROW)
        return copy->problem == TENSOR_TILE_OVERRUN ? KIND_OUT_OF_BOUNDS : KIND_MISALIGNED_ACCESS;
    FindingKind kind =
        bad_access_kind(&copy->object, copy->address, copy->size, copy->request.stores ? ACCESS_WRITE : ACCESS_READ);
    return kind == KIND_MISALIGNED_ACCESS || copy->object.kind != OBJECT_ALLOCATION ? KIND_INVALID_POINTER : kind;
}

uint64_t bad_tensor_copy_key(const BadTensorCopy *copy) {
    return hash_mix(object_family(&copy->object), copy->request.stores);
}

void finding_about_tensor_copy(Finding *finding, const TensorMap *map, const TensorRequest *request) {
    text_printf(&finding->details, "the map is of ");
    tensor_map_describe(&finding->details, map);
    for (unsigned i = 0; request && i < (request->mode == MODE_FOUR_ROWS ? MAX_TENSOR_RANK : request->rank); i++)
        text_printf(&finding->details, "%s%d", i ? ", " : "; this box starts at (", request->coordinates[i]);
    text_printf(&finding->details, "%s\n", request ? ")" : "");
    finding_at_tensor_map(finding, map);
}

static void word_misaligned_tile(const BadTensorCopy *copy, Finding *finding) {
    text_printf(&finding->message, "a tensor copy's tile in ");
    describe_object(&finding->message, &copy->object);
    text_printf(&finding->message, " is %" PRIu64 " bytes past a multiple of %d", copy->address % TILE_ALIGNMENT,
                TILE_ALIGNMENT);
    text_printf(&finding->hint, "declare it __align__(%d), and keep each tile's offset a multiple of that",
                TILE_ALIGNMENT);
}

static void word_tile_overrun(const BadTensorCopy *copy, Finding *finding) {
    TensorTile box = tensor_box_of(copy->map, &copy->request);
    int64_t offset = (int64_t)(copy->address - copy->object.address);
    text_printf(&finding->message, "a tensor copy %s %s of ", copy->request.stores ? "reads" : "writes",
                offset < 0 ? "before the start" : "past the end");
    describe_object(&finding->message, &copy->object);
    text_printf(&finding->details, "the box takes %" PRIu64 " bytes from offset %" PRId64 " of %" PRIu64 " bytes\n",
                copy->size, offset, copy->object.size);
    text_printf(&finding->hint, "%s",
                box.pitch > box.shared_bytes
                    ? "with a swizzle, each row takes the swizzle's whole span; widen the box, or narrow the swizzle"
                    : "the map's box, not the array, says how much is copied; make the two agree");
}

static const char *hint_for_row(const BadTensorCopy *copy, FindingKind kind) {
    if (kind == KIND_USE_AFTER_FREE)
        return "a map keeps the address that it was made with; make it again, or call cuTensorMapReplaceAddress";
    if (kind != KIND_OUT_OF_BOUNDS) return "give the map the address of device memory that the kernel may use";
    if (copy->request.stores && copy->address + copy->size - (copy->object.address + copy->object.size) < ROW_UNIT)
        return "a store is clipped only in units of 16 bytes; pad the last row to a multiple of 16";
    return "a box is clipped to the map's sizes, not to the allocation; check globalDim, which lists the innermost "
           "dimension first, and globalStrides, which counts bytes";
}

static void word_bad_row(const BadTensorCopy *copy, Finding *finding) {
    const Object *object = &copy->object;
    FindingKind kind = bad_tensor_copy_kind(copy);
    text_printf(&finding->message, "a tensor copy %s ", copy->request.stores ? "writes" : "reads");
    if (kind == KIND_OUT_OF_BOUNDS)
        text_printf(&finding->message, copy->address < object->address ? "before the start of " : "past the end of ");
    if (object->kind == OBJECT_NONE)
        text_printf(&finding->message, "%#" PRIx64 ", which is not device memory", copy->address);
    else
        describe_object(&finding->message, object);
    if (kind == KIND_USE_AFTER_FREE) text_printf(&finding->message, " after it was freed");
    if (kind == KIND_INVALID_POINTER && object->kind != OBJECT_NONE)
        text_printf(&finding->message, ", which it may not");
    if (kind == KIND_OUT_OF_BOUNDS)
        text_printf(&finding->details, "a row takes %" PRIu64 " bytes from offset %" PRId64 " of %" PRIu64 " bytes\n",
                    copy->size, (int64_t)(copy->address - object->address), object->size);
    text_printf(&finding->hint, "%s", hint_for_row(copy, kind));
    if (object->allocation) finding_at_allocation(finding, object->allocation);
}

void bad_tensor_copy_word(const BadTensorCopy *copy, Finding *finding) {
    if (copy->map) finding_about_tensor_copy(finding, copy->map, copy->lacks_coordinates ? NULL : &copy->request);
    switch (copy->problem) {
    case TENSOR_TILE_MISALIGNED: word_misaligned_tile(copy, finding); break;
    case TENSOR_TILE_OVERRUN: word_tile_overrun(copy, finding); break;
    case TENSOR_BAD_ROW: word_bad_row(copy, finding); break;
    }
}
