#pragma once

#include <stdbool.h>

// A checked launch counts as pending until the program next waits for the GPU.
void count_launch(bool is_checked);
