#include "base/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void *pages_alloc(size_t size) {
    if (size > SIZE_MAX / 2) return NULL;
    if (!pages_are_mapped(size)) {
        size_t padded = round_up(size + PAGES_SLACK, PAGES_ALIGNMENT);
        void *pages = aligned_alloc(PAGES_ALIGNMENT, padded);
        return pages ? memset(pages, 0, padded) : NULL;
    }
    void *pages =
        mmap(NULL, size + PAGES_SLACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_populate(void *pages, size_t size) {
    size_t skipped = -(uintptr_t)pages % HOST_PAGE;
    if (size > skipped) madvise((uint8_t *)pages + skipped, size - skipped, MADV_POPULATE_WRITE);
}

void *pages_to_overwrite(void *bytes, size_t size) {
    enum { WORTH_A_CALL = 1 << 20 }; // even if the pages are there already
    if (size >= WORTH_A_CALL) pages_populate(bytes, size);
    return bytes;
}

void pages_clear(void *pages, size_t size) {
    if (!pages_are_mapped(size) || madvise(pages, size, MADV_DONTNEED) != 0) memset(pages, 0, size);
}

void pages_free(void *pages, size_t size) {
    if (!pages_are_mapped(size))
        free(pages);
    else if (pages)
        munmap(pages, size + PAGES_SLACK);
}
