#include "engine/checks/faults.h"

#include "check/bounds/bad_tensor_copy.h"
#include "check/known_causes.h"
#include "engine/instructions/tensor/tensor.h"
#include "engine/state/warp.h"

#include <inttypes.h>

static Finding *first_fault(const BulkCopy *copy, FindingKind kind, uint64_t seed) {
    Site site = warp_site(copy->warp, copy->op);
    return fault_first(copy->warp, site, 1u << copy->lane, kind, SEVERITY_ERROR, seed ?: site_line_key(site));
}

void tensor_report_refusal(const TensorCopy *copy, const char *problem) {
    Finding *finding = first_fault(&copy->bulk, KIND_INVALID_COPY, 0);
    if (!finding) return;
    finding_about_tensor_copy(finding, &copy->map, &copy->request);
    text_printf(&finding->message, "a tensor copy cannot be made: %s", problem);
    text_printf(&finding->hint, "a card ends the kernel here, with an illegal instruction");
}

static void report(const TensorCopy *copy, TensorProblem problem, const Object *object, uint64_t address,
                   uint64_t size) {
    BadTensorCopy bad = {problem, &copy->map, copy->request, *object, address, size};
    Finding *finding = first_fault(&copy->bulk, bad_tensor_copy_kind(&bad), bad_tensor_copy_key(&bad));
    if (finding) bad_tensor_copy_word(&bad, finding);
}

void tensor_report_misaligned_tile(const TensorCopy *copy) {
    Object object = object_at(copy->bulk.warp, copy->tile_address);
    report(copy, TENSOR_TILE_MISALIGNED, &object, copy->tile_address, 0);
}

void tensor_report_tile_overrun(const TensorCopy *copy, uint64_t size) {
    Object object = object_at(copy->bulk.warp, copy->tile_address);
    if (!copy->request.stores)
        known_cause_note(warp_launch(copy->bulk.warp)->shape.kernel, KNOWN_UNFILLED, object_family(&object));
    report(copy, TENSOR_TILE_OVERRUN, &object, copy->tile_address, size);
}

void tensor_report_bad_row(const TensorCopy *copy, uint64_t address) {
    Object object = object_at(copy->bulk.warp, address);
    if (object.kind == OBJECT_NONE) object = object_at(copy->bulk.warp, copy->map.address);
    if (copy->request.stores)
        known_cause_note(warp_launch(copy->bulk.warp)->shape.kernel, KNOWN_UNFILLED, object_family(&object));
    report(copy, TENSOR_BAD_ROW, &object, address, copy->box.inside);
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
