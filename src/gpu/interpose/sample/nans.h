// NaNs that no sample saw being made. The caller holds `mirror_lock`.
//
// Bytes have no type, so a word that looks like a NaN is only a reason to look. The launches that may have written it
// are run again on the virtual device, latest first. It is reported if one of them makes a NaN where the card has one.
#pragma once

#include "gpu/interpose/sample/mirror.h"
#include "gpu/interpose/sample/pointers.h"

typedef struct NanPlace {
    Range within; // its allocation
    uint64_t offset;
} NanPlace;

// A sample may have left a NaN with a taint there. It is taken to spread to all arguments of each launch that is given
// it, and is reported if the host then fetches a NaN from one of those.
void nans_watch(const Mirror *mirror);
bool nans_are_watched(void);
void nans_follow(const LaunchPointers *pointers);
void nans_note_explained(Taint taint);

// The launch with this serial, as in monitor/launches.h, has one in its input.
void nans_trace_input(NanPlace place, uint64_t serial);

// The host gives the card these bytes, which may hold NaNs on purpose. A size of UINT64_MAX stands for unknown ones.
void nans_note_upload(uint64_t from, uint64_t size);
// A copy to the host has been submitted, or has ended.
void nans_note_fetch(uint64_t to, uint64_t from, uint64_t size, bool has_ended);
bool nans_have_fetches(void); // that had not ended; this needs no lock
void nans_judge_fetches(void);
