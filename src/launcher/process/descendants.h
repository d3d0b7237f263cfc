// The processes of the run. The launcher adopts orphans, so they are exactly its descendants.
#pragma once

#include "base/array.h"
#include "base/text.h"

#include <sys/types.h>

typedef ARRAY(pid_t) Processes;

void descendants_list(Processes *found); // parents first
// Leaves out those of the launcher's own children that are in `others`, and their descendants.
void descendants_list_except(Processes *found, const Processes *others);
bool is_descendant(pid_t process);
pid_t parent_of(pid_t process); // 0 if that cannot be told

// Appends "1234 (python worker.py)".
void describe_process(Text *text, pid_t process);
