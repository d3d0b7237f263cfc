#include "model/sandbox.h"

#include "base/invariant.h"
#include "base/pages.h"

#include <stdlib.h>
#include <string.h>

Sandbox *open_sandbox;
static _Thread_local bool is_inside;

void sandbox_enter(Sandbox *sandbox) {
    ASSERT(!open_sandbox);
    is_inside = true;
    __atomic_store_n(&open_sandbox, sandbox, __ATOMIC_RELAXED);
}

void sandbox_leave(void) {
    __atomic_store_n(&open_sandbox, NULL, __ATOMIC_RELAXED);
    is_inside = false;
}

bool sandbox_holds_caller(void) { return sandbox_may_be_open() && is_inside; }

static void copy_free(SandboxCopy *copy) {
    if (copy) pages_free(copy->allocation.data, copy->allocation.size);
    free(copy);
}

// The program's own memory may be unmapped or guarded, and only parts of a mapped range may be there.
static SandboxCopy *copy_of(Sandbox *sandbox, const Allocation *original) {
    if (original->size > sandbox->room || original->kind == ALLOCATION_REGISTERED) return NULL;
    SandboxCopy *copy = malloc(sizeof *copy);
    if (!copy) return NULL;
    *copy = (SandboxCopy){allocation_snapshot(original), original};
    copy->allocation.data = pages_alloc(original->size);
    if (!copy->allocation.data || !map_put(&sandbox->copies, original->serial, copy)) {
        copy_free(copy);
        return NULL;
    }
    memcpy(copy->allocation.data, original->data, original->size);
    sandbox->room -= original->size;
    return copy;
}

Allocation *sandbox_substitute(uint64_t address, Allocation *original) {
    if (is_inside && open_sandbox->find)
        return allocation_space_holds(address) ? original : open_sandbox->find(address);
    if (!is_inside || !original || original->freed) return original;
    SandboxCopy *copy = map_get(&open_sandbox->copies, original->serial) ?: copy_of(open_sandbox, original);
    open_sandbox->has_overflowed |= !copy;
    return copy ? &copy->allocation : NULL;
}

void sandbox_free(Sandbox *sandbox) {
    size_t cursor = 0;
    for (SandboxCopy *copy; (copy = map_next(&sandbox->copies, &cursor));) copy_free(copy);
    map_free(&sandbox->copies);
}
