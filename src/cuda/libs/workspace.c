#include "cuda/libs/workspace.h"

#include "base/pages.h"

enum { LARGEST_KEPT = 128 << 20 };

typedef struct WorkspaceBlock {
    size_t size;
    _Alignas(PAGES_ALIGNMENT) uint8_t bytes[];
} WorkspaceBlock;

static WorkspaceBlock *kept;

static void discard(WorkspaceBlock *block) {
    if (block) pages_free(block, sizeof *block + block->size);
}

void *workspace_take(size_t size) {
    WorkspaceBlock *block = __atomic_exchange_n(&kept, NULL, __ATOMIC_ACQUIRE);
    if (block && block->size >= size) return block->bytes;
    discard(block);
    block = size < SIZE_MAX / 2 ? pages_alloc(sizeof *block + size) : NULL;
    if (!block) return NULL;
    block->size = size;
    return pages_to_overwrite(block->bytes, size);
}

void workspace_give_back(void *bytes) {
    if (!bytes) return;
    WorkspaceBlock *block = (WorkspaceBlock *)bytes - 1;
    discard(block->size > LARGEST_KEPT ? block : __atomic_exchange_n(&kept, block, __ATOMIC_ACQ_REL));
}
