// What the texture and surface instructions share: finding a warp's objects, and reaching their texels.
#pragma once

#include "engine/isa.h"
#include "engine/memory/region.h"
#include "model/texture.h"

// Where an instruction's operands are among the flattened ones, as its op's `detail`.
typedef struct TextureShape {
    uint8_t handle;         // the operand; the layer, if any, and the coordinates follow it
    uint8_t dimensions : 3; // how many coordinates count
    uint8_t count : 4;      // of values that are stored or loaded
    bool layered : 1;
    uint8_t extra;   // the operand of the level or the gradients, or of the first value to store; 0 for none
    uint8_t offsets; // the operand of the first offset; 0 for none
    PtxModifier geometry;
    PtxModifier mode; // level or grad; the gathered component; the clamping; what is asked
} TextureShape;
_Static_assert(sizeof(TextureShape) == sizeof(uint64_t), "a shape is an op's detail");

static inline TextureShape shape_of(const Op *op) {
    TextureShape shape;
    __builtin_memcpy(&shape, &op->detail, sizeof shape);
    return shape;
}

// The lanes of a warp that use one object.
typedef struct TextureUse {
    Warp *warp;
    const Op *op;
    uint8_t *registers;
    LaneMask rest, lanes;
    const Texture *texture;
    Allocation *allocation; // that holds all of it; NULL if each access must be checked
} TextureUse;

// Moves on to the next object. Lanes whose object is unusable are reported, and their outputs made zero.
bool texture_use_next(TextureUse *use, bool wants_surface);

void texture_use_set(const TextureUse *use, unsigned output, unsigned lane, uint64_t value);
void texture_use_excuse(const TextureUse *use, LaneMask lanes); // zeroes their outputs, after a report
void texture_use_check_coordinates(const TextureUse *use);

// Like transfer_next, for a transfer whose addresses lie in the object.
bool texels_next(const TextureUse *use, Transfer *transfer);
void texels_load(const TextureUse *use, const uint64_t *addresses, LaneMask mask, unsigned size, Payload *payload);

// Fills in the geometry and the types of [handle, {coordinates}], which start at form->count. False if it is not that.
bool texture_describe_address(const PtxInstruction *instruction, const PtxOperand *address, PtxType coordinate,
                              TextureShape *shape, Form *form);
// Appends the types of an operand's elements, and gives the index of the first.
unsigned texture_describe_operand(const PtxOperand *operand, PtxType type, Form *form);
// The first of a list that ends with PTX_MOD_UNKNOWN that the instruction has, or PTX_MOD_UNKNOWN.
PtxModifier modifier_among(const PtxInstruction *instruction, const PtxModifier *list);

WarpSampler sample_warp_avx512, sample_warp_avx2, sample_warp_baseline;

bool surface_select(const PtxInstruction *instruction, TextureShape *shape, Form *form);
