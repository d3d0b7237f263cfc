// Events, as graphs see them.
#pragma once

#include "cuda/driver/exec/schedule.h"

// Records the programmatic event of the kernel that has just been launched on the stream.
MUST_CHECK CUresult event_record_programmatic(CUevent event, CUstream stream);

// The operation of a node that records, or waits for, an event. It is never run: a graph's launch applies it.
MUST_CHECK CUresult event_node_create(CUgraphNodeType type, CUevent event, Operation **operation);
CUevent event_node_event(const Operation *operation);
MUST_CHECK CUresult event_node_apply(const Operation *operation, Point *point, const char *stream_name);
