#include "engine/instructions/async_matrix/tensor_cores.h"

#include "base/pages.h"
#include "engine/instructions/async_matrix/tensor_memory.h"

TensorCores *tensor_cores_of(Block *block) {
    if (!block->tensor_cores && !(block->tensor_cores = pages_alloc(sizeof(TensorCores))))
        launch_out_of_memory(block->launch);
    return block->tensor_cores;
}

void tensor_cores_reset(Block *block) {
    for (WgmmaQueue *queue = block->tensor_cores->queues; queue < block->tensor_cores->queues + MAX_WARPS; queue++) {
        *queue = (WgmmaQueue){queue->pending};
        queue->pending.count = 0;
    }
    Tmem *memory = block->tensor_cores->memory;
    if (!memory) return;
    memset(memory->grains, 0, sizeof memory->grains);
    memory->relinquished = memory->history.count = 0;
}

void tensor_cores_free(Block *block) {
    if (!block->tensor_cores) return;
    for (unsigned i = 0; i < MAX_WARPS; i++) ARRAY_FREE(&block->tensor_cores->queues[i].pending);
    if (block->tensor_cores->memory) ARRAY_FREE(&block->tensor_cores->memory->history);
    pages_free(block->tensor_cores->memory, sizeof(Tmem));
    pages_free(block->tensor_cores, sizeof(TensorCores));
}
