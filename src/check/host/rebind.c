// Replaces functions that the program's files import, without a preloaded library: by rewriting the slots that the
// loader has filled, and the C library's own symbols, from which it will fill later ones.
#include "check/host/rebind.h"

#include "base/scan.h"
#include "check/host/mappings.h"
#include "host/x86_64/wrapping.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SCANNED_PAGES = 16, PAGES_AT_ONCE = 512, MAX_SCANNED = 256 << 20 };

typedef struct RebindJob {
    const Rebinding *rebindings;
    size_t count;
    bool failed;
} RebindJob;

typedef struct LoadedFile {
    const struct dl_phdr_info *info;
    uint64_t tags[DT_NUM];
    ElfW(Sym) * symbols;
    const char *names;
} LoadedFile;

static int protection_at(const struct dl_phdr_info *info, uint64_t address) {
    int protection = 0;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uint64_t start = info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && start / HOST_PAGE <= address / HOST_PAGE &&
            address / HOST_PAGE < end / HOST_PAGE)
            return PROT_READ;
        if (segment->p_type == PT_LOAD && start <= address && address < end)
            protection =
                PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static void overwrite(RebindJob *job, const LoadedFile *file, uint64_t *slot, uint64_t value) {
    int protection = protection_at(file->info, (uintptr_t)slot);
    void *page = (void *)((uintptr_t)slot / HOST_PAGE * HOST_PAGE);
    bool is_locked = !(protection & PROT_WRITE);
    if (is_locked && mprotect(page, HOST_PAGE, protection | PROT_WRITE) != 0) {
        job->failed = true;
        return;
    }
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_locked) mprotect(page, HOST_PAGE, protection);
}

static uint64_t real_of(const Rebinding *rebinding) { return rebinding->real ? *(uint64_t *)rebinding->real : 0; }

static void *replacement_for(const RebindJob *job, const LoadedFile *file, const ElfW(Sym) * symbol) {
    const char *name = file->names + symbol->st_name;
    for (size_t i = 0; i < job->count; i++)
        if (name[0] == job->rebindings[i].name[0] && strcmp(name, job->rebindings[i].name) == 0)
            return job->rebindings[i].real && !real_of(&job->rebindings[i]) ? NULL : job->rebindings[i].replacement;
    return NULL;
}

// The loader relocates the addresses in a dynamic section, unless that is read-only.
static void *table_of(const LoadedFile *file, unsigned tag) {
    uint64_t address = file->tags[tag];
    return (void *)(address && address < file->info->dlpi_addr ? address + file->info->dlpi_addr : address);
}

static void rebind_slots(RebindJob *job, const LoadedFile *file, unsigned table_tag, unsigned size_tag) {
    const ElfW(Rela) *relocations = table_of(file, table_tag);
    for (size_t i = 0; relocations && i < file->tags[size_tag] / sizeof *relocations; i++) {
        if (!relocation_holds_address(ELF64_R_TYPE(relocations[i].r_info))) continue;
        void *replacement = replacement_for(job, file, &file->symbols[ELF64_R_SYM(relocations[i].r_info)]);
        uint64_t slot = file->info->dlpi_addr + relocations[i].r_offset;
        if (replacement && slot % sizeof slot == 0) overwrite(job, file, (uint64_t *)slot, (uintptr_t)replacement);
    }
}

// The linker puts the names right after the symbols.
static void rebind_definitions(RebindJob *job, const LoadedFile *file) {
    if ((const char *)file->symbols >= file->names) job->failed = true;
    for (ElfW(Sym) *symbol = file->symbols; (const char *)(symbol + 1) <= file->names; symbol++) {
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_name >= file->tags[DT_STRSZ]) continue;
        void *replacement = symbol->st_shndx != SHN_UNDEF ? replacement_for(job, file, symbol) : NULL;
        if (replacement) overwrite(job, file, &symbol->st_value, (uintptr_t)replacement - file->info->dlpi_addr);
    }
}

static int rebind_file(struct dl_phdr_info *info, UNUSED size_t size, void *job) {
    LoadedFile file = {.info = info};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (void *)(info->dlpi_addr + segment->p_vaddr); entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag > 0 && entry->d_tag < DT_NUM) file.tags[entry->d_tag] = entry->d_un.d_val;
    }
    file.symbols = table_of(&file, DT_SYMTAB);
    file.names = table_of(&file, DT_STRTAB);
    if (!file.symbols || !file.names) return 0;
    rebind_slots(job, &file, DT_RELA, DT_RELASZ);
    rebind_slots(job, &file, DT_JMPREL, DT_PLTRELSZ);
    if (strcmp(file.names + file.tags[DT_SONAME], LIBC_SO) == 0) rebind_definitions(job, &file);
    return 0;
}

bool rebind_functions(const Rebinding *rebindings, size_t count) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    RebindJob job = {rebindings, count, false};
    for (const Rebinding *rebinding = rebindings; rebinding < rebindings + count; rebinding++)
        if (rebinding->real) *(void **)rebinding->real = dlsym(RTLD_DEFAULT, rebinding->name);
    dlerror();
    pthread_mutex_lock(&lock);
    dl_iterate_phdr(rebind_file, &job);
    pthread_mutex_unlock(&lock);
    return !job.failed;
}

typedef struct PointerScan {
    const Rebinding *rebindings;
    size_t count;
    uint64_t lowest, span; // of the real functions
    int memory;            // /proc/self/mem
    uint64_t own_frames;   // the stack below this address is ours
} PointerScan;

static void scan_word(const PointerScan *scan, uint64_t *place, uint64_t word) {
    for (size_t i = 0; i < scan->count; i++)
        if (scan->rebindings[i].real == place) return;
    for (size_t i = 0; i < scan->count; i++)
        if (word == real_of(&scan->rebindings[i]))
            __atomic_compare_exchange_n(place, &word, (uintptr_t)scan->rebindings[i].replacement, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

// The kernel does the reading, since another thread may unmap the pages meanwhile.
static void scan_pages(const PointerScan *scan, uint64_t address, uint64_t size) {
    static uint64_t words[SCANNED_PAGES * HOST_PAGE / sizeof(uint64_t)];
    ssize_t got = pread(scan->memory, words, size, (off_t)address);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *words; i++)
        if (UNLIKELY(words[i] - scan->lowest <= scan->span)) scan_word(scan, (uint64_t *)address + i, words[i]);
}

// Pages that were never touched hold no pointer, and neither do arrays so large that they have a mapping of their own.
static bool scan_mapping(const HostMapping *mapping, void *context) {
    const PointerScan *scan = context;
    Range range = mapping->range;
    if (range_holds(range, scan->own_frames, 1) && strcmp(mapping->name, "[heap]") != 0) range.low = scan->own_frames;
    if (!mapping->is_writable || mapping->is_shared || starts_with(mapping->name, "/dev/") ||
        (!*mapping->name && range.high - range.low > MAX_SCANNED))
        return true;
    for (uint64_t page = range.low / HOST_PAGE * HOST_PAGE; page < range.high;) {
        unsigned char present[PAGES_AT_ONCE];
        uint64_t count = min_u64((range.high - page) / HOST_PAGE, PAGES_AT_ONCE);
        if (mincore((void *)page, count * HOST_PAGE, present) != 0) break;
        for (uint64_t first = 0, end; first < count; first = max_u64(end, first + 1)) {
            for (end = first; end < count && end - first < SCANNED_PAGES && present[end] & 1;) end++;
            uint64_t start = max_u64(page + first * HOST_PAGE, range.low);
            if (end > first) scan_pages(scan, start, page + end * HOST_PAGE - start);
        }
        page += count * HOST_PAGE;
    }
    return true;
}

void rebind_saved_pointers(const Rebinding *rebindings, size_t count) {
    PointerScan scan = {rebindings, count, UINT64_MAX, .own_frames = (uintptr_t)__builtin_frame_address(0)};
    for (size_t i = 0; i < count; i++) scan.lowest = min_u64(scan.lowest, real_of(&rebindings[i]) ?: UINT64_MAX);
    for (size_t i = 0; i < count; i++)
        scan.span = max_u64(scan.span, (real_of(&rebindings[i]) ?: scan.lowest) - scan.lowest);
    scan.memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (scan.memory < 0) return;
    host_mappings_each(scan_mapping, &scan);
    close(scan.memory);
}
