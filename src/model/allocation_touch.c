// Which pages of mirrored memory the host has touched. Only the host uses its view, so the page tables tell.
#include "model/allocation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { PAGES_AT_ONCE = 512, PRESENT_OR_MOVING_SHIFT = 62 };

// A page that was swapped out looks like one that was never touched.
static bool may_have_swapped(void) {
    struct sysinfo host;
    return sysinfo(&host) != 0 || host.freeswap != host.totalswap;
}

static bool read_entries(uint64_t address, uint64_t *entries, size_t count) {
    ssize_t size = (ssize_t)(count * sizeof *entries);
    int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool known = file >= 0 && pread(file, entries, size, (off_t)(address / HOST_PAGE * sizeof *entries)) == size;
    if (file >= 0) close(file);
    return known;
}

uint64_t allocation_host_touched(uint64_t address) {
    uint64_t entries[PAGES_AT_ONCE], pages = 0;
    bool known = read_entries(address, entries, PAGES_AT_ONCE);
    while (known && pages < PAGES_AT_ONCE && entries[pages] >> PRESENT_OR_MOVING_SHIFT) pages++;
    if (!pages && (!known || may_have_swapped())) return UINT64_MAX;
    return pages * HOST_PAGE;
}

void allocation_each_host_touched(uint64_t address, uint64_t pages, void (*visit)(void *context, uint64_t page),
                                  void *context) {
    for (uint64_t entries[PAGES_AT_ONCE], count; (count = min_u64(pages, PAGES_AT_ONCE)); pages -= count) {
        bool known = read_entries(address, entries, count);
        for (size_t i = 0; i < count; i++, address += HOST_PAGE)
            if (!known || entries[i] >> PRESENT_OR_MOVING_SHIFT) visit(context, address);
    }
}

// The mapping is shared, so this drops only the view's entry in the page tables.
void allocation_forget_host_touch(uint64_t page) { syscall(SYS_madvise, page, (size_t)HOST_PAGE, MADV_DONTNEED); }
