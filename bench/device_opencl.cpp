#define CL_TARGET_OPENCL_VERSION 120
#include "check.h"
#include "device.h"

#include <CL/cl.h>
#include <cstring>

namespace {

// PoCL's platform, or under Oclgrind the only one there is.
cl_platform_id find_platform() {
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && i < 16; i++) {
        char name[256];
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, nullptr));
        if (strstr(name, "Portable Computing Language") || strstr(name, "Oclgrind")) return platforms[i];
    }
    fprintf(stderr, "PoCL is not installed\n");
    exit(1);
}

struct Device {
    cl_context context;
    cl_command_queue queue;
    cl_program program;

    Device() {
        cl_device_id device;
        cl_int status;
        CHECK(clGetDeviceIDs(find_platform(), CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
        context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
        CHECK(status);
        queue = clCreateCommandQueue(context, device, 0, &status);
        CHECK(status);
        const char *source = "#include \"kernels.h\"\n";
        program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
        CHECK(status);
        CHECK(clBuildProgram(program, 1, &device, "-I .", nullptr, nullptr));
    }
};

const Device &device() {
    static const Device only;
    return only;
}

} // namespace

void *device_allocate(size_t bytes) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(device().context, CL_MEM_READ_WRITE, bytes, nullptr, &status);
    CHECK(status);
    return buffer;
}

void device_free(void *buffer) { CHECK(clReleaseMemObject((cl_mem)buffer)); }

void device_upload(void *buffer, size_t offset, const void *from, size_t bytes) {
    CHECK(clEnqueueWriteBuffer(device().queue, (cl_mem)buffer, CL_TRUE, offset, bytes, from, 0, nullptr, nullptr));
}

void device_download(void *to, void *buffer, size_t offset, size_t bytes) {
    CHECK(clEnqueueReadBuffer(device().queue, (cl_mem)buffer, CL_TRUE, offset, bytes, to, 0, nullptr, nullptr));
}

void device_launch(const char *name, Shape shape, void *a, void *b, void *out, int size, int number) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(device().program, name, &status);
    CHECK(status);
    void *buffers[] = {a, b, out};
    for (cl_uint i = 0; i < 3; i++) CHECK(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
    CHECK(clSetKernelArg(kernel, 3, sizeof size, &size));
    cl_uint count;
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr));
    if (count > 4) CHECK(clSetKernelArg(kernel, 4, sizeof number, &number));
    size_t local[] = {shape.threads_x, shape.threads_y};
    size_t global[] = {local[0] * shape.blocks_x, local[1] * shape.blocks_y};
    CHECK(clEnqueueNDRangeKernel(device().queue, kernel, 2, nullptr, global, local, 0, nullptr, nullptr));
    CHECK(clReleaseKernel(kernel));
}

void device_wait() { CHECK(clFinish(device().queue)); }
