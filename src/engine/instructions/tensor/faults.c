#include "engine/checks/faults.h"

#include "check/known_causes.h"
#include "engine/instructions/tensor/tensor.h"
#include "engine/state/warp.h"

#include <inttypes.h>

static Finding *first_fault(const BulkCopy *copy, FindingKind kind, uint64_t seed) {
    Site site = warp_site(copy->warp, copy->op);
    return fault_first(copy->warp, site, 1u << copy->lane, kind, SEVERITY_ERROR, seed ?: site_line_key(site));
}

// One wrong map is one bug, however many lines use it.
static Finding *first_of_map(const TensorCopy *copy, FindingKind kind, const Object *object) {
    Finding *finding =
        first_fault(&copy->bulk, kind, object ? hash_mix(object_family(object), copy->request.stores) : 0);
    if (!finding) return NULL;
    const TensorRequest *request = &copy->request;
    text_printf(&finding->details, "the map is of ");
    tensor_map_describe(&finding->details, &copy->map);
    text_printf(&finding->details, "; this box starts at (");
    for (unsigned i = 0; i < (request->mode == MODE_FOUR_ROWS ? MAX_TENSOR_RANK : request->rank); i++)
        text_printf(&finding->details, "%s%d", i ? ", " : "", request->coordinates[i]);
    text_printf(&finding->details, ")\n");
    finding_at_tensor_map(finding, &copy->map);
    return finding;
}

void tensor_report_refusal(const TensorCopy *copy, const char *problem) {
    Finding *finding = first_of_map(copy, KIND_INVALID_COPY, NULL);
    if (!finding) return;
    text_printf(&finding->message, "a tensor copy cannot be made: %s", problem);
    text_printf(&finding->hint, "a card ends the kernel here, with an illegal instruction");
}

void tensor_report_misaligned_tile(const TensorCopy *copy, unsigned alignment) {
    Object object = object_at(copy->bulk.warp, copy->tile_address);
    Finding *finding = first_of_map(copy, KIND_MISALIGNED_ACCESS, &object);
    if (!finding) return;
    text_printf(&finding->message, "a tensor copy's tile in ");
    describe_object(&finding->message, &object);
    text_printf(&finding->message, " is %" PRIu64 " bytes past a multiple of %u", copy->tile_address % alignment,
                alignment);
    text_printf(&finding->hint, "declare it __align__(%u), and keep each tile's offset a multiple of that", alignment);
}

void tensor_report_tile_overrun(const TensorCopy *copy, uint64_t size) {
    Object object = object_at(copy->bulk.warp, copy->tile_address);
    if (!copy->request.stores)
        known_cause_note(warp_launch(copy->bulk.warp)->shape.kernel, KNOWN_UNFILLED, object_family(&object));
    Finding *finding = first_of_map(copy, KIND_OUT_OF_BOUNDS, &object);
    if (!finding) return;
    text_printf(&finding->message, "a tensor copy %s past the end of ", copy->request.stores ? "reads" : "writes");
    describe_object(&finding->message, &object);
    text_printf(&finding->details, "the box takes %" PRIu64 " bytes from offset %" PRIu64 " of %" PRIu64 " bytes\n",
                size, copy->tile_address - object.address, object.size);
    text_printf(&finding->hint, "%s",
                copy->box.pitch > copy->box.shared_bytes
                    ? "with a swizzle, each row takes the swizzle's whole span; widen the box, or narrow the swizzle"
                    : "the map's box, not the array, says how much is copied; make the two agree");
}

static const char *hint_for_row(const TensorCopy *copy, FindingKind kind, const Object *object, uint64_t address) {
    if (kind == KIND_USE_AFTER_FREE)
        return "a map keeps the address that it was made with; make it again, or call cuTensorMapReplaceAddress";
    if (kind != KIND_OUT_OF_BOUNDS) return "give the map the address of device memory that the kernel may use";
    if (copy->request.stores && address + copy->box.inside - (object->address + object->size) < UNIT_BYTES)
        return "a store is clipped only in units of 16 bytes; pad the last row to a multiple of 16";
    return "a box is clipped to the map's sizes, not to the allocation; check globalDim, which lists the innermost "
           "dimension first, and globalStrides, which counts bytes";
}

void tensor_report_bad_row(const TensorCopy *copy, uint64_t address) {
    Object object = object_at(copy->bulk.warp, address);
    if (object.kind == OBJECT_NONE) object = object_at(copy->bulk.warp, copy->map.address);
    bool stores = copy->request.stores;
    FindingKind kind = bad_access_kind(&object, address, copy->box.inside, stores ? ACCESS_WRITE : ACCESS_READ);
    if (kind == KIND_MISALIGNED_ACCESS || object.kind != OBJECT_ALLOCATION) kind = KIND_INVALID_POINTER;
    if (stores) known_cause_note(warp_launch(copy->bulk.warp)->shape.kernel, KNOWN_UNFILLED, object_family(&object));
    Finding *finding = first_of_map(copy, kind, &object);
    if (!finding) return;
    text_printf(&finding->message, "a tensor copy %s ", stores ? "writes" : "reads");
    if (kind == KIND_OUT_OF_BOUNDS)
        text_printf(&finding->message, address < object.address ? "before the start of " : "past the end of ");
    if (object.kind == OBJECT_NONE)
        text_printf(&finding->message, "%#" PRIx64 ", which is not device memory", address);
    else
        describe_object(&finding->message, &object);
    if (kind == KIND_USE_AFTER_FREE) text_printf(&finding->message, " after it was freed");
    if (kind == KIND_INVALID_POINTER && object.kind != OBJECT_NONE)
        text_printf(&finding->message, ", which it may not");
    if (kind == KIND_OUT_OF_BOUNDS)
        text_printf(&finding->details, "a row takes %u bytes from offset %" PRId64 " of %" PRIu64 " bytes\n",
                    copy->box.inside, (int64_t)(address - object.address), object.size);
    text_printf(&finding->hint, "%s", hint_for_row(copy, kind, &object, address));
    if (object.allocation) finding_at_allocation(finding, object.allocation);
}

void tensor_report_no_map(const BulkCopy *copy, uint64_t address, const Region *region, bool is_misaligned) {
    bool is_misplaced = region->owner || region->lane_stride;
    Finding *finding =
        first_fault(copy, !is_misplaced && is_misaligned ? KIND_MISALIGNED_ACCESS : KIND_INVALID_POINTER, 0);
    if (!finding) return;
    Object object = object_at(copy->warp, address);
    text_printf(&finding->message, "a tensor copy takes its map from ");
    describe_object(&finding->message, &object);
    if (is_misplaced) {
        text_printf(&finding->message, ", but a map must be a parameter, or in constant or global memory");
        text_printf(&finding->hint, "%s",
                    region->owner ? "copy it to global memory with tensormap.cp_fenceproxy"
                                  : "declare the parameter const __grid_constant__, and pass it on by reference");
    } else if (is_misaligned) {
        text_printf(&finding->message, ", at an address that is not a multiple of %d", TENSOR_MAP_ALIGNMENT);
        text_printf(&finding->hint, "keep it in a CUtensorMap, which has that alignment");
    } else {
        text_printf(&finding->message, ", which holds none at offset %" PRIu64, address - object.address);
        text_printf(&finding->hint,
                    "check that cuTensorMapEncodeTiled was given an address and succeeded, and that all "
                    "128 bytes of the map reached the device");
    }
    if (object.allocation) finding_at_allocation(finding, object.allocation);
}
