// What cp.async has written to a block's shared memory, word by word, and the way to unit_shadow.h for ordinary
// accesses.
//
// A record names its agent and epoch, so an access races with it unless its own clock has reached that. Nothing need
// happen when a copy ends; a record is dropped once the whole block is seen to know of it.
#pragma once

#include "check/race/state.h"

enum { ASYNC_WORD = 4 };

void async_shadow_clear(RaceBlock *block);
void async_shadow_free(AsyncShadow *shadow);

// These take lanes of whole words.
void async_shadow_record(RaceBlock *block, const Access *access, AgentId agent, Epoch epoch);
void async_shadow_drop_writes(const Access *access);

// Reports the records that an access by lanes, or a range of the asynchronous proxy, races with.
void async_shadow_judge(RaceBlock *block, const Access *access);
