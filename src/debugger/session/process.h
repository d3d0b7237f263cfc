// The processes of a debugging session.
#pragma once

#include "base/array.h"
#include "base/text.h"

#include <sys/types.h>

// A program and its arguments.
typedef struct Invocation {
    ARRAY(Text) words;
    bool is_typed; // the arguments come from gdb's `run`, so `<` and `>` are redirections
    // And one may be a pattern or a variable. gdb has taken their quotes away, so the shell gets them from this file,
    // which is read only once the program is told to go on.
    Text for_shell;
} Invocation;

// Takes the rest of a vRun packet. What it leaves out comes from `command`. Gives false if there is no program.
MUST_CHECK bool invocation_parse(Invocation *invocation, const char *packet, char *const *command, const char *folder);
void invocation_free(Invocation *invocation);

// What gdb has changed of the program's environment and working folder.
typedef struct Surroundings {
    ARRAY(Text) variables; // as putenv takes them: a name alone unsets it
    Text folder;
} Surroundings;
MUST_CHECK bool surroundings_add(Surroundings *surroundings, const char *hex);
void surroundings_reset(Surroundings *surroundings);

// Gives a descriptor to read our signals from, or -1. From then on, orphans of our children become ours.
int process_take_signals(void);

// These give 0 on failure. `program` may be NULL.
pid_t process_start_gdb(char *const *words, size_t count, const char *program);
// It stops itself before it executes the program, so that it can be traced.
pid_t process_start_program(const Invocation *invocation, const Surroundings *surroundings, const char *terminal);

// Kills and reaps our children, and theirs.
void process_kill_all_but(pid_t spared);
