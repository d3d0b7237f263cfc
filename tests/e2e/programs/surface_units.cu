// Reads, writes and updates surfaces at and past their edges, and asks for their sizes. Each set-up prints a line with a
// hash of its results; surface_units.txt has an H100's. With an argument, every result is printed too.
#include <cstdio>
#include <initializer_list>

enum Shape { LINE, PLANE, VOLUME, LINES, PLANES, SHAPES };
static const char *const shape_names[] = {"1d", "2d", "3d", "layered-1d", "layered-2d"};
enum Action { READ, WRITE, ADD, LEAST, MOST, AND, OR, ASK };
static const char *const action_names[] = {"read", "write", "add", "min", "max", "and", "or", "ask"};
constexpr int WIDTH = 6, HEIGHT = 3, DEPTH = 2, TEXELS = WIDTH * HEIGHT * DEPTH, QUESTIONS = 6;
// The places reach one texel past each edge.
constexpr int ACROSS = WIDTH + 2, DOWN = HEIGHT + 2, PLACES = ACROSS * DOWN * (DEPTH + 2);

static bool verbose;
__managed__ unsigned results[PLACES];

#define REDUCE(form, mode) \
    asm volatile("sured.b." form "." mode " [%0, {%1, %2}], %3;" ::"l"(s), "r"(x), "r"(y), "r"(value))
#define REDUCE_IN_MODE(form) \
    if (mode == cudaBoundaryModeZero) REDUCE(form, "zero"); \
    else REDUCE(form, "clamp")

// One thread, so that clamped writes to one texel have an order.
template <cudaSurfaceBoundaryMode mode> __global__ void visit(cudaSurfaceObject_t s, Shape shape, Action action) {
    for (int i = 0; i < PLACES; i++) {
        int x = (i % ACROSS - 1) * 4, y = i / ACROSS % DOWN - 1, z = i / (ACROSS * DOWN) - 1;
        unsigned value = (i + 1) * 0x9e3779b9u;
        switch (action) {
        case READ:
            results[i] = shape == LINE     ? surf1Dread<unsigned>(s, x, mode)
                         : shape == PLANE  ? surf2Dread<unsigned>(s, x, y, mode)
                         : shape == VOLUME ? surf3Dread<unsigned>(s, x, y, z, mode)
                         : shape == LINES  ? surf1DLayeredread<unsigned>(s, x, z, mode)
                                           : surf2DLayeredread<unsigned>(s, x, y, z, mode);
            break;
        case WRITE:
            if (shape == LINE) surf1Dwrite(value, s, x, mode);
            if (shape == PLANE) surf2Dwrite(value, s, x, y, mode);
            if (shape == VOLUME) surf3Dwrite(value, s, x, y, z, mode);
            if (shape == LINES) surf1DLayeredwrite(value, s, x, z, mode);
            if (shape == PLANES) surf2DLayeredwrite(value, s, x, y, z, mode);
            break;
        case ADD: REDUCE_IN_MODE("add.2d.u32"); break;
        case LEAST: REDUCE_IN_MODE("min.2d.s32"); break;
        case MOST: REDUCE_IN_MODE("max.2d.u32"); break;
        case AND: REDUCE_IN_MODE("and.2d.b32"); break;
        default: REDUCE_IN_MODE("or.2d.b32");
        }
        __threadfence();
    }
}

#define QUESTION(index, form, handle) asm(form ".b32 %0, [%1];" : "=r"(results[index]) : "l"(handle))

__global__ void ask(cudaSurfaceObject_t s, cudaTextureObject_t t) {
    QUESTION(0, "suq.width", s);
    QUESTION(1, "suq.height", s);
    QUESTION(2, "suq.depth", s);
    QUESTION(3, "txq.width", t);
    QUESTION(4, "txq.height", t);
    QUESTION(5, "txq.depth", t);
}

static void run(Shape shape, Action action, cudaSurfaceBoundaryMode mode) {
    size_t rows = shape == LINE || shape == LINES ? 0 : HEIGHT, slices = shape >= VOLUME ? DEPTH : 0;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaMalloc3DArray(&resource.res.array.array, &format, {WIDTH, rows, slices},
                      cudaArraySurfaceLoadStore | (shape >= LINES ? cudaArrayLayered : 0));
    unsigned texels[TEXELS];
    for (int i = 0; i < TEXELS; i++) texels[i] = 1000 + i;
    cudaMemcpy3DParms in = {}, out = {};
    in.srcPtr = out.dstPtr = {texels, WIDTH * sizeof *texels, WIDTH, rows ? rows : 1};
    in.dstArray = out.srcArray = resource.res.array.array;
    in.extent = out.extent = {WIDTH, rows ? rows : 1, slices ? slices : 1};
    in.kind = out.kind = cudaMemcpyDefault;
    cudaMemcpy3D(&in);

    cudaSurfaceObject_t surface;
    cudaTextureObject_t texture;
    cudaTextureDesc sampling = {};
    cudaCreateSurfaceObject(&surface, &resource);
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    if (action == ASK)
        ask<<<1, 1>>>(surface, texture);
    else
        (mode == cudaBoundaryModeZero ? visit<cudaBoundaryModeZero>
                                      : visit<cudaBoundaryModeClamp>)<<<1, 1>>>(surface, shape, action);
    cudaDeviceSynchronize();
    cudaMemcpy3D(&out);
    int error = cudaGetLastError();

    const unsigned *values = action == READ || action == ASK ? results : texels;
    int count = action == READ ? PLACES : action == ASK ? QUESTIONS : TEXELS;
    unsigned hash = 0;
    for (int i = 0; i < count; i++) hash = (hash ^ hash >> 15 ^ values[i]) * 0x2f0b4c47u;
    printf("%s %s %s: %d %08x", shape_names[shape], action_names[action],
           mode == cudaBoundaryModeZero ? "zero" : "clamp", error, hash);
    for (int i = 0; verbose && i < count; i++) printf(" %u", values[i]);
    puts("");
    cudaDestroyTextureObject(texture);
    cudaDestroySurfaceObject(surface);
    cudaFreeArray(resource.res.array.array);
}

int main(int count, char **) {
    verbose = count > 1;
    for (int shape = 0; shape < SHAPES; shape++) run(Shape(shape), ASK, cudaBoundaryModeZero);
    for (cudaSurfaceBoundaryMode mode : {cudaBoundaryModeZero, cudaBoundaryModeClamp}) {
        for (int shape = 0; shape < SHAPES; shape++)
            for (Action action : {READ, WRITE}) run(Shape(shape), action, mode);
        for (Action action : {ADD, LEAST, MOST, AND, OR}) run(PLANE, action, mode);
    }
}
