// Addresses of one state space in instructions of another. It is an error where a card faults or reaches other memory,
// and a warning where an H100 was seen to go on.
#include "engine/checks/faults.h"
#include "engine/memory/region.h"
#include "engine/state/warp.h"

// A copy names its target's space and then its source's.
static PtxSpace claimed_space(const Transfer *transfer) {
    const PtxInstruction *written = transfer->op->info->written;
    PtxSpace first = ptx_space(written);
    if (written->operation == PTX_OP_LDMATRIX || written->operation == PTX_OP_STMATRIX) return PTX_SPACE_SHARED;
    bool copies = written->operation == PTX_OP_CP || written->operation == PTX_OP_TENSORMAP;
    if (!copies || transfer->access.kind != ACCESS_READ) return first;
    return first != PTX_SPACE_GLOBAL && ptx_has(written, PTX_MOD_GLOBAL) ? PTX_SPACE_GLOBAL : PTX_SPACE_SHARED;
}

static PtxSpace space_of(const Region *region) {
    return region->owner ? PTX_SPACE_SHARED : region->lane_stride ? PTX_SPACE_LOCAL : PTX_SPACE_GLOBAL;
}

static const char *word_for(PtxSpace space) {
    return space == PTX_SPACE_SHARED ? "shared" : space == PTX_SPACE_LOCAL ? "local" : "global";
}

static Finding *first_fault(Warp *warp, const Op *op, LaneMask lanes, Severity severity) {
    Site site = warp_site(warp, op);
    return fault_first(warp, site, lanes, KIND_INVALID_POINTER, severity, site_line_key(site));
}

// Begins the message: "'ld.global.nc.s32' is given the address of shared 'tile', ".
static Finding *report(const Transfer *transfer, LaneMask lanes, uint64_t address, Severity severity) {
    lanes &= ~transfer->quiet;
    Finding *finding = lanes ? first_fault(transfer->warp, transfer->op, lanes, severity) : NULL;
    if (!finding) return NULL;
    Object object = object_at(transfer->warp, address);
    text_printf(&finding->message, "'%s' is given the address of ", transfer->op->info->written->spelling);
    describe_object(&finding->message, &object);
    text_printf(&finding->message, ", ");
    return finding;
}

static void report_other_space(const Transfer *transfer, LaneMask lanes, uint64_t address, PtxSpace claimed) {
    Finding *finding = report(transfer, lanes, address, SEVERITY_ERROR);
    if (!finding) return;
    text_printf(&finding->message, "where it needs %s memory", word_for(claimed));
    if (claimed == PTX_SPACE_GLOBAL)
        text_printf(&finding->hint, "a card ends the kernel with cudaErrorInvalidAddressSpace; __ldg, __ldcg, __stcg "
                                    "and their like, and the source of an asynchronous copy, need global memory, so "
                                    "use a plain access here, or choose by __isGlobal(pointer)");
    else
        text_printf(&finding->hint, "pass it %s memory, or use an instruction that takes this address",
                    word_for(claimed));
}

void space_warn_of_generic(Warp *warp, const Op *op, LaneMask lanes, PtxSpace space) {
    Finding *finding = first_fault(warp, op, lanes, SEVERITY_WARNING);
    if (!finding) return;
    text_printf(&finding->message, "'%s' is given a generic address, but takes one within %s memory",
                op->info->written->spelling, word_for(space));
    text_printf(&finding->hint,
                "this works only while the card ignores the address's upper bits; convert the pointer with "
                "__cvta_generic_to_%s, not with a cast",
                word_for(space));
}

static bool is_in_object(const Transfer *transfer, uint64_t address, Region *region) {
    return region_find(transfer->warp, address, false, region) && address - region->address < region->size;
}

// The caller's addresses may be a register, so the new ones are kept in the cluster until the transfer ends.
static void change_address(Transfer *transfer, unsigned lane, uint64_t address) {
    uint64_t *mended = transfer->warp->block->cluster->retried_addresses;
    FOR_EACH_BIT (each, transfer->rest) mended[each] = transfer->addresses[each];
    mended[lane] = address;
    transfer->addresses = mended;
}

bool space_explains_miss(Transfer *transfer, unsigned lane) {
    PtxSpace claimed = claimed_space(transfer);
    uint64_t windows = warp_launch(transfer->warp)->windows, address = transfer->addresses[lane];
    Region region;
    if (claimed == PTX_SPACE_SHARED || claimed == PTX_SPACE_LOCAL) {
        uint64_t given = address - windows - (claimed == PTX_SPACE_LOCAL ? WINDOW_LOCAL * WINDOW_SIZE : 0);
        if (!is_in_object(transfer, given, &region)) return false;
        if (space_of(&region) == claimed) {
            space_warn_of_generic(transfer->warp, transfer->op, 1u << lane, claimed);
            change_address(transfer, lane, given);
            return true;
        }
        report_other_space(transfer, 1u << lane, given, claimed);
    } else if (address <= UINT32_MAX && is_in_object(transfer, windows + address, &region)) {
        Finding *finding = report(transfer, 1u << lane, windows + address, SEVERITY_ERROR);
        if (finding) {
            text_printf(&finding->message, "as an offset within shared memory, but takes a whole pointer");
            text_printf(&finding->hint,
                        "keep the pointer in 64 bits, or convert it back with __cvta_shared_to_generic");
        }
    } else {
        return false;
    }
    transfer->bad |= 1u << lane;
    transfer->rest &= ~(1u << lane);
    return true;
}

bool space_allows(Transfer *transfer) {
    const PtxInstruction *written = transfer->op->info->written;
    PtxSpace actual = space_of(&transfer->region), claimed = claimed_space(transfer);
    LaneMask lanes = transfer->access.mask;
    uint64_t address = transfer->region.address;
    if (claimed != actual && (claimed == PTX_SPACE_GLOBAL || (claimed == PTX_SPACE_SHARED && !ptx_space(written)))) {
        // It is carried out all the same, so that nothing else goes wrong for want of it.
        report_other_space(transfer, lanes, address, claimed);
    } else if (actual == PTX_SPACE_LOCAL && written->operation == PTX_OP_WMMA) {
        Finding *finding = report(transfer, lanes, address, SEVERITY_WARNING);
        if (!finding) return true;
        text_printf(&finding->message, "but a matrix must be in global or shared memory");
        text_printf(&finding->hint, "each lane reaches only its own copy of a local array; make it __shared__");
    } else if (actual == PTX_SPACE_SHARED && transfer->access.kind == ACCESS_ATOMIC &&
               written->operation != PTX_OP_ST && atomic_is_vector(written)) {
        Finding *finding = report(transfer, lanes, address, SEVERITY_WARNING);
        if (finding) {
            text_printf(&finding->message, "but a vector atomic works only on global memory, so the update is lost");
            text_printf(&finding->hint, "update each element with an atomic of its own");
        }
        transfer->bad |= lanes;
        return false;
    }
    return true;
}
