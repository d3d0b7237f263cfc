// cuRAND's host API. NVIDIA's own library has generators that run on the host and give a card's numbers, so each of
// our generators stands in front of one of those, and has it fill the device's memory in stream order.
#include "cuda/libs/call.h"
#include "cuda/libs/handle.h"
#include "cuda/runtime/state.h"
#include "host/x86_64/gate.h"

#include <curand.h>
#include <string.h>

static Provider nvidias = {WRAPPED_LIBRARY_PATH, "the CUDA toolkit's cuRAND"};

// Calls NVIDIA's function of that name.
#define NVIDIAS(function, ...) \
    ({ \
        __typeof__(function) *real = provider_function(&nvidias, #function); \
        real ? real(__VA_ARGS__) : CURAND_STATUS_INITIALIZATION_FAILED; \
    })

typedef struct Generator {
    LibraryHandle base;
    curandGenerator_t real;
    curandRngType_t type;
    bool is_on_host;
    unsigned dimensions;
    unsigned references; // the handle's, and one for each call that is queued or in a graph
    unsigned queued;
} Generator;

static const ObjectType generator_type = {"cuRAND generator", FAILED_HANDLE};

static curandStatus_t status_of(CUresult result) { return library_status(&curand_library, result); }

static bool is_quasi(const Generator *generator) { return generator->type >= CURAND_RNG_QUASI_DEFAULT; }

static curandStatus_t explained(curandStatus_t status) {
    if (status && !call_is_explained()) FAIL_VALUE("%s", library_status_coded(&curand_library, status)->meaning);
    return status;
}

static void release(Generator *generator) {
    if (--generator->references) return;
    if (generator->real) NVIDIAS(curandDestroyGenerator, generator->real);
    free(generator);
}

static curandStatus_t create(curandGenerator_t *generator, curandRngType_t type, bool is_on_host) {
    Generator *made;
    CUresult result = HANDLE_CREATE(&generator_type, generator, &made);
    if (result) return status_of(result == CUDA_ERROR_INVALID_VALUE ? FAILED_HANDLE : result);
    *made = (Generator){made->base, .type = type, is_on_host, .dimensions = 1, .references = 1};
    curandStatus_t status = explained(NVIDIAS(curandCreateGeneratorHost, &made->real, type));
    if (!status) return status;
    object_close(&made->base.object);
    release(made);
    return status;
}

curandStatus_t curandCreateGenerator(curandGenerator_t *generator, curandRngType_t type) {
    return create(generator, type, false);
}
curandStatus_t curandCreateGeneratorHost(curandGenerator_t *generator, curandRngType_t type) {
    return create(generator, type, true);
}

curandStatus_t curandDestroyGenerator(curandGenerator_t handle) {
    Generator *generator;
    if (handle_find(&generator_type, handle, &generator)) return CURAND_STATUS_NOT_INITIALIZED;
    object_close(&generator->base.object);
    release(generator);
    return CURAND_STATUS_SUCCESS;
}

// A setting must not reach the numbers that were asked for before it.
static Generator *settled(curandGenerator_t handle) {
    Generator *generator = object_find(&generator_type, handle);
    if (!generator || !generator->queued || !context_current()) return generator;
    context_settle(context_current());
    return object_find(&generator_type, handle);
}

// Numbers follow the order of the calls, in whichever order two streams run them.
curandStatus_t curandSetStream(curandGenerator_t handle, cudaStream_t stream) {
    const Generator *generator = object_peek(&generator_type, handle);
    if (generator && generator->base.stream != stream) settled(handle);
    return status_of(handle_set_stream(&generator_type, handle, stream));
}

#define SET(function, ...) \
    Generator *generator = settled(handle); \
    curandStatus_t status = \
        generator ? explained(NVIDIAS(function, generator->real, ##__VA_ARGS__)) : CURAND_STATUS_NOT_INITIALIZED

curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t handle, unsigned long long seed) {
    SET(curandSetPseudoRandomGeneratorSeed, seed);
    return status;
}

curandStatus_t curandSetGeneratorOffset(curandGenerator_t handle, unsigned long long offset) {
    SET(curandSetGeneratorOffset, offset);
    return status;
}

// The dynamic order depends on the card, and NVIDIA's host generators lack it.
curandStatus_t curandSetGeneratorOrdering(curandGenerator_t handle, curandOrdering_t order) {
    const Generator *asked = object_peek(&generator_type, handle);
    bool is_any = order == CURAND_ORDERING_PSEUDO_DYNAMIC && asked && !asked->is_on_host;
    SET(curandSetGeneratorOrdering, is_any ? CURAND_ORDERING_PSEUDO_DEFAULT : order);
    return status;
}

curandStatus_t curandSetQuasiRandomGeneratorDimensions(curandGenerator_t handle, unsigned dimensions) {
    SET(curandSetQuasiRandomGeneratorDimensions, dimensions);
    if (!status) generator->dimensions = dimensions;
    return status;
}

curandStatus_t curandGenerateSeeds(curandGenerator_t handle) {
    SET(curandGenerateSeeds);
    return status;
}

typedef enum GeneratorWidth { ANY_WIDTH, ONLY_32_BITS, ONLY_64_BITS } GeneratorWidth;
typedef struct Distribution {
    const char *name;
    cudaDataType type;
    enum { NO_PARAMETERS, TWO_FLOATS, TWO_DOUBLES, ONE_DOUBLE } parameters; // with two, numbers are made in pairs
    GeneratorWidth width;
} Distribution;

static const Distribution distributions[] = {
    {"curandGenerate", CUDA_R_32I, .width = ONLY_32_BITS},
    {"curandGenerateLongLong", CUDA_R_64I, .width = ONLY_64_BITS},
    {"curandGenerateUniform", CUDA_R_32F},
    {"curandGenerateUniformDouble", CUDA_R_64F},
    {"curandGenerateNormal", CUDA_R_32F, TWO_FLOATS},
    {"curandGenerateNormalDouble", CUDA_R_64F, TWO_DOUBLES},
    {"curandGenerateLogNormal", CUDA_R_32F, TWO_FLOATS},
    {"curandGenerateLogNormalDouble", CUDA_R_64F, TWO_DOUBLES},
    {"curandGeneratePoisson", CUDA_R_32I, ONE_DOUBLE},
};

typedef struct RandomCall {
    LibraryCall base;
    Generator *generator;
    const Distribution *distribution;
    void *function;
    size_t count;
    double parameters[2];
    bool is_queued;
    LibraryOperand operands[1];
} RandomCall;

static curandStatus_t generate_at(const RandomCall *call, void *output) {
    curandGenerator_t real = call->generator->real;
    const double *given = call->parameters;
    if (call->distribution->parameters == TWO_FLOATS)
        return ((__typeof__(curandGenerateNormal) *)call->function)(real, output, call->count, (float)given[0],
                                                                    (float)given[1]);
    // The others take as many of these as they need.
    return ((__typeof__(curandGenerateNormalDouble) *)call->function)(real, output, call->count, given[0], given[1]);
}

static bool compute(LibraryCall *base) {
    return !generate_at((RandomCall *)base, library_data(base, base->operands, 0));
}

static void leave_queue(LibraryCall *base) {
    RandomCall *call = (RandomCall *)base;
    call->generator->queued -= call->is_queued;
    call->is_queued = false;
}

static void release_call(LibraryCall *base) {
    leave_queue(base);
    release(((RandomCall *)base)->generator);
}

static CUresult check_request(const RandomCall *call) {
    const Generator *generator = call->generator;
    const Distribution *distribution = call->distribution;
    bool is_wide = generator->type >= CURAND_RNG_QUASI_SOBOL64;
    if (distribution->width == (is_wide ? ONLY_32_BITS : ONLY_64_BITS))
        return FAIL_ARGUMENT(FAILED_TYPE, "the generator makes %d-bit numbers\nhint: call %s", is_wide ? 64 : 32,
                             distributions[is_wide].name);
    if (is_quasi(generator) && call->count % generator->dimensions)
        return FAIL_ARGUMENT(FAILED_SIZE, "%zu numbers are no multiple of the generator's %u dimensions", call->count,
                             generator->dimensions);
    bool is_paired = distribution->parameters == TWO_FLOATS || distribution->parameters == TWO_DOUBLES;
    if (is_paired && !is_quasi(generator) && generator->type != CURAND_RNG_PSEUDO_MT19937 &&
        generator->type != CURAND_RNG_PSEUDO_MTGP32 && call->count % 2)
        return FAIL_ARGUMENT(
            FAILED_SIZE,
            "it makes numbers in pairs, and %zu is odd\nhint: round the count and the buffer up to an even number",
            call->count);
    if (distribution->parameters == ONE_DOUBLE && !(call->parameters[0] > 0 && call->parameters[0] <= 400000))
        return FAIL_VALUE("lambda is %g; it must be above 0 and at most 400000", call->parameters[0]);
    return CUDA_SUCCESS;
}

static CUresult generate_on_host(const RandomCall *call, void *output) {
    size_t size = element_type_of(call->distribution->type)->size;
    const Allocation *allocation = allocation_holding((uintptr_t)output);
    if (allocation && !allocation_on_host(allocation))
        return FAIL_VALUE(
            "'outputPtr' is device memory, but the generator is the host's\nhint: make it with curandCreateGenerator");
    return check_array_out(output, call->count, size, "outputPtr")
               ?: generate_at(call, output) ? FAILED_INSIDE
                                            : CUDA_SUCCESS;
}

static CUresult generate(const Distribution *distribution, va_list arguments) {
    static const CallMethods methods = {compute, .finish = leave_queue, .release = release_call};
    Generator *generator = object_find(&generator_type, va_arg(arguments, curandGenerator_t));
    if (!generator) return FAILED_HANDLE;
    RandomCall *call = LIBRARY_CALL(RandomCall, &methods);
    if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
    call->generator = generator;
    call->distribution = distribution;
    generator->references++;
    void *output = va_arg(arguments, void *);
    call->count = va_arg(arguments, size_t);
    for (unsigned i = 0; i < COUNT_OF(call->parameters); i++)
        call->parameters[i] =
            distribution->parameters == TWO_FLOATS ? GATE_FLOAT(arguments) : va_arg(arguments, double);
    call->function = provider_function(&nvidias, distribution->name);
    CUresult result = call->function ? check_request(call) : FAILED_START;
    if (generator->is_on_host) {
        result = result ?: generate_on_host(call, output);
        operation_release(&call->base.operation);
        return result;
    }
    library_vector(call->operands, "outputPtr", output, element_type_of(distribution->type),
                   (int64_t)min_u64(call->count, INT64_MAX), WRITES)
        ->hint = "the count is of numbers, not of bytes";
    call->base.is_empty = !call->count;
    generator->queued += call->is_queued = true;
    return library_submit(&call->base, result ?: runtime_require_context(), generator->base.stream);
}

static bool call_routine(const char *name, va_list arguments, CUresult *result) {
    for (size_t i = 0; i < COUNT_OF(distributions); i++) {
        if (strcmp(name, distributions[i].name) != 0) continue;
        *result = generate(&distributions[i], arguments);
        return true;
    }
    return false;
}

curandStatus_t curandGetVersion(int *version) {
    return status_of(CHECK_OUT(version)) ?: NVIDIAS(curandGetVersion, version);
}

curandStatus_t curandGetProperty(libraryPropertyType type, int *value) {
    return status_of(CHECK_OUT(value)) ?: explained(NVIDIAS(curandGetProperty, type, value));
}

#define TABLES(bits, Word) \
    curandStatus_t curandGetDirectionVectors##bits(curandDirectionVectors##bits##_t *vectors[], \
                                                   curandDirectionVectorSet_t set) { \
        return status_of(CHECK_OUT(vectors)) ?: explained(NVIDIAS(curandGetDirectionVectors##bits, vectors, set)); \
    } \
    curandStatus_t curandGetScrambleConstants##bits(Word **constants) { \
        return status_of(CHECK_OUT(constants)) ?: NVIDIAS(curandGetScrambleConstants##bits, constants); \
    }
TABLES(32, unsigned)
TABLES(64, unsigned long long)

#define STATUS(cause, name, meaning) \
    { cause, CURAND_STATUS_##name, "CURAND_STATUS_" #name, meaning }
static const LibraryStatus statuses[] = {
    STATUS(CUDA_SUCCESS, SUCCESS, "success"),
    STATUS(FAILED_HANDLE, NOT_INITIALIZED, "the generator was not created"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, ALLOCATION_FAILED, "out of memory"),
    STATUS(FAILED_TYPE, TYPE_ERROR, "that is not for this type of generator, or there is no such type"),
    STATUS(CUDA_ERROR_INVALID_VALUE, OUT_OF_RANGE, "the value is out of range for this generator"),
    STATUS(FAILED_SIZE, LENGTH_NOT_MULTIPLE, "the count is not a multiple of what the generator makes at once"),
    STATUS(FAILED_START, INITIALIZATION_FAILED, "the library could not start"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, ARCH_MISMATCH, "the device lacks a feature"),
    STATUS(FAILED_INSIDE, INTERNAL_ERROR, "an internal failure"),
    STATUS(FAILED_OTHERWISE, PREEXISTING_FAILURE, "earlier work failed"),
};

const CudaLibrary curand_library = {statuses, call_routine};
