// What the suite needs of CUDA or OpenCL. Every function ends the program if it fails.
#pragma once

#include <cstddef>

struct Shape {
    unsigned blocks_x, blocks_y, threads_x, threads_y;
};

void *device_allocate(size_t bytes);
void device_free(void *buffer);
void device_upload(void *buffer, size_t offset, const void *from, size_t bytes);
void device_download(void *to, void *buffer, size_t offset, size_t bytes);
void device_launch(const char *kernel, Shape shape, void *a, void *b, void *out, int size, int number);
void device_wait();
