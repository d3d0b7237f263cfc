#include "cuda/libs/element.h"

#include "engine/instructions/alu/float_format.h"
#include "host/x86_64/wide_moves.h"

#include <math.h>
#include <string.h>

#define TYPE(id, ...) \
    { id, #id, __VA_ARGS__ }
static const ElementType types[] = {
    TYPE(CUDA_R_32F, 'S', 4, PTX_F32),
    TYPE(CUDA_R_64F, 'D', 8, PTX_F64),
    TYPE(CUDA_C_32F, 'C', 8, PTX_F32, true),
    TYPE(CUDA_C_64F, 'Z', 16, PTX_F64, true),
    TYPE(CUDA_R_16F, 'H', 2, PTX_F16),
    TYPE(CUDA_R_16BF, 'T', 2, PTX_BF16),
    TYPE(CUDA_R_8F_E4M3, 'E', 1, PTX_E4M3),
    TYPE(CUDA_R_8F_E5M2, 'F', 1, PTX_E5M2),
    TYPE(CUDA_R_8F_UE8M0, 'X', 1),
    TYPE(CUDA_R_8I, 'B', 1, .is_integer = true),
    TYPE(CUDA_R_8U, 'U', 1, .is_integer = true),
    TYPE(CUDA_R_32I, 'I', 4, .is_integer = true),
    TYPE(CUDA_R_64I, 'L', 8, .is_integer = true),
};

const ElementType *element_type_of(int id) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((int)types[i].id == id) return &types[i];
    return NULL;
}

const ElementType *element_type_lettered(char letter) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].letter == letter) return &types[i];
    return NULL;
}

const ElementType *element_real_type(const ElementType *type) {
    return !type->is_complex ? type : element_type_of(type->id == CUDA_C_32F ? CUDA_R_32F : CUDA_R_64F);
}

Number element_load(const ElementType *type, const void *elements, int64_t index) {
    switch (type->id) {
    case CUDA_R_32F: return ((const float *)elements)[index];
    case CUDA_R_64F: return ((const double *)elements)[index];
    case CUDA_C_32F: return ((const float complex *)elements)[index];
    case CUDA_C_64F: return ((const double complex *)elements)[index];
    case CUDA_R_16F: return f16_to_f32(((const uint16_t *)elements)[index]);
    case CUDA_R_16BF: return bf16_to_f32(((const uint16_t *)elements)[index]);
    case CUDA_R_8F_E4M3: return float_decode(PTX_E4M3, ((const uint8_t *)elements)[index]);
    case CUDA_R_8F_E5M2: return float_decode(PTX_E5M2, ((const uint8_t *)elements)[index]);
    case CUDA_R_8F_UE8M0: return ldexp(1, ((const uint8_t *)elements)[index] - 127);
    case CUDA_R_8U: return ((const uint8_t *)elements)[index];
    case CUDA_R_8I: return ((const int8_t *)elements)[index];
    case CUDA_R_32I: return ((const int32_t *)elements)[index];
    default: return ((const int64_t *)elements)[index];
    }
}

void element_store(const ElementType *type, void *elements, int64_t index, Number value) {
    switch (type->id) {
    case CUDA_R_32F: ((float *)elements)[index] = creal(value); break;
    case CUDA_R_64F: ((double *)elements)[index] = creal(value); break;
    case CUDA_C_32F: ((float complex *)elements)[index] = value; break;
    case CUDA_C_64F: ((double complex *)elements)[index] = value; break;
    case CUDA_R_16F: ((uint16_t *)elements)[index] = f32_to_f16(creal(value)); break;
    case CUDA_R_16BF: ((uint16_t *)elements)[index] = f32_to_bf16(creal(value)); break;
    case CUDA_R_8F_E4M3:
    case CUDA_R_8F_E5M2:
        ((uint8_t *)elements)[index] =
            float_encode(type->id == CUDA_R_8F_E4M3 ? PTX_E4M3 : PTX_E5M2, creal(value), ROUND_NEAREST, true);
        break;
    case CUDA_R_8F_UE8M0: ((uint8_t *)elements)[index] = fmin(fmax(logb(creal(value)) + 127, 0), UINT8_MAX); break;
    case CUDA_R_8U: ((uint8_t *)elements)[index] = llrint(fmin(fmax(creal(value), 0), UINT8_MAX)); break;
    case CUDA_R_8I: ((int8_t *)elements)[index] = llrint(fmin(fmax(creal(value), INT8_MIN), INT8_MAX)); break;
    case CUDA_R_32I: ((int32_t *)elements)[index] = llrint(creal(value)); break;
    default: ((int64_t *)elements)[index] = llrint(creal(value));
    }
}

#define CONVERT(To, From, expression) \
    for (size_t i = 0; i < count; i++) ((To *)to)[i] = expression(((const From *)from)[i])

HOST_VECTOR_CLONES static void convert(const ElementType *to_type, void *restrict to, const ElementType *from_type,
                                       const void *restrict from, size_t count) {
    bool widens = to_type->id == CUDA_R_32F, narrows = from_type->id == CUDA_R_32F;
    if (to_type == from_type) {
        memcpy(to, from, count * to_type->size);
    } else if (widens && from_type->id == CUDA_R_16F) {
        CONVERT(float, uint16_t, f16_to_f32);
    } else if (widens && from_type->id == CUDA_R_16BF) {
        CONVERT(float, uint16_t, bf16_to_f32);
    } else if (widens && from_type->id == CUDA_R_64F) {
        CONVERT(float, double, (float));
    } else if (narrows && to_type->id == CUDA_R_64F) {
        CONVERT(double, float, (double));
    } else if (narrows && to_type->id == CUDA_R_16F) {
        CONVERT(uint16_t, float, f32_to_f16);
    } else if (narrows && to_type->id == CUDA_R_16BF) {
        CONVERT(uint16_t, float, f32_to_bf16);
    } else if (widens && from_type->size == 1 && count > UINT8_MAX) {
        float values[UINT8_MAX + 1];
        for (size_t i = 0; i < COUNT_OF(values); i++)
            values[i] = creal(element_load(from_type, (uint8_t[sizeof(Number)]){i}, 0));
        for (size_t i = 0; i < count; i++) ((float *)to)[i] = values[((const uint8_t *)from)[i]];
    } else {
        for (size_t i = 0; i < count; i++) element_store(to_type, to, i, element_load(from_type, from, i));
    }
}

void element_convert(const ElementType *to_type, void *to, const ElementType *from_type, const void *from,
                     size_t count) {
    convert(to_type, to, from_type, from, count);
}
