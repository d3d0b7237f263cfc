#include "check.h"
#include "device.h"
#include "kernels.h"
#include "workloads.h"

#include <map>
#include <string>

void *device_allocate(size_t bytes) {
    void *buffer;
    CHECK(cudaMalloc(&buffer, bytes));
    return buffer;
}

void device_free(void *buffer) { CHECK(cudaFree(buffer)); }

void device_upload(void *buffer, size_t offset, const void *from, size_t bytes) {
    CHECK(cudaMemcpy((char *)buffer + offset, from, bytes, cudaMemcpyHostToDevice));
}

void device_download(void *to, void *buffer, size_t offset, size_t bytes) {
    CHECK(cudaMemcpy(to, (char *)buffer + offset, bytes, cudaMemcpyDeviceToHost));
}

void device_launch(const char *kernel, Shape shape, void *a, void *b, void *out, int size, int number) {
#define X(name, ...) {#name, (const void *)name},
    static const std::map<std::string, const void *> kernels = {WORKLOADS(X)};
#undef X
    void *arguments[] = {&a, &b, &out, &size, &number};
    CHECK(cudaLaunchKernel(kernels.at(kernel), dim3(shape.blocks_x, shape.blocks_y),
                           dim3(shape.threads_x, shape.threads_y), arguments));
}

void device_wait() { CHECK(cudaDeviceSynchronize()); }
