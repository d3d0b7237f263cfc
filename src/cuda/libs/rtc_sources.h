// Follows the strings that NVRTC compiles, for --coverage. Without that option, these do nothing.
#pragma once

#include "base/base.h"

void rtc_sources_begin(uint64_t program, const uint64_t *arguments); // those of nvrtcCreateProgram
bool rtc_sources_are_kept(uint64_t program);
void rtc_sources_compiled(uint64_t program, const char *ptx);
void rtc_sources_end(uint64_t program);
