// How far each running launch has come. The notes lie among the launcher's counters, so they cost no message, and it
// can read them once their process is dead. Every function here is thread-safe.
#pragma once

#include "base/base.h"

typedef struct LaunchFigures {
    uint64_t blocks_done, blocks;
    uint64_t nanoseconds, warp_instructions;
    uint64_t compiled_instructions, decoded_instructions; // in the kernel's code
    uint64_t checks_races;                                // 0 or 1
    uint64_t judged_accesses;                             // by warps, that no proof has cleared of races
} LaunchFigures;

// A launch is cut short when its process has sent all that it found, and waits to be ended.
typedef enum NoteState { NOTE_FREE, NOTE_RUNNING, NOTE_CUT_SHORT } NoteState;

typedef struct LaunchNote {
    uint64_t state;
    LaunchFigures figures;
    char kernel[184];
} LaunchNote;

enum { LAUNCH_NOTES = 32 };

// When all are taken this gives a note that nobody reads, so it is never NULL.
LaunchNote *launch_note_open(const char *kernel, uint64_t blocks);
void launch_note_cut_short(LaunchNote *note);
void launch_note_close(LaunchNote *note);
bool launch_notes_are_open(void); // in this process

// For --stats, when a launch has ended.
void launch_send_stats(const char *kernel, const LaunchFigures *figures);
// For the progress line. A launch is over when all its blocks are done.
void launch_send_progress(const char *kernel, const LaunchFigures *figures);
