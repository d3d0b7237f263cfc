// The rule: a library whose soname is in our folder is found there, whatever path or spelling asks for it.
#include "cuda/api/api.h"
#include "inject/audit.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

enum { WHEEL_HASH_DIGITS = 8, NO_VERSION = -1 };

typedef struct LibraryName {
    const char *stem; // NULL if the name is not a library's
    size_t stem_length;
    long major;
} LibraryName;

static bool ends_in_wheel_hash(const char *stem, size_t length) {
    if (length <= WHEEL_HASH_DIGITS || stem[length - WHEEL_HASH_DIGITS - 1] != '-') return false;
    for (const char *next = stem + length - WHEEL_HASH_DIGITS; next < stem + length; next++)
        if ((*next < '0' || *next > '9') && (*next < 'a' || *next > 'f')) return false;
    return true;
}

// name: stem ['-' hash] '.so' ['.' major ...]; Python wheels add the hash to the libraries that they bundle.
static LibraryName parse_name(const char *name) {
    size_t length = 0;
    while (name[length] && name[length] != '.') length++;
    const char *version = after_prefix(name + length, ".so");
    if (!version || !after_prefix(name, "lib")) return (LibraryName){0};
    if (ends_in_wheel_hash(name, length)) length -= WHEEL_HASH_DIGITS + 1;
    return (LibraryName){name, length, *version == '.' ? (long)parse_number(version + 1) : NO_VERSION};
}

static bool same_stem(LibraryName a, LibraryName b) {
    if (!a.stem || a.stem_length != b.stem_length) return false;
    for (size_t i = 0; i < a.stem_length; i++)
        if (a.stem[i] != b.stem[i]) return false;
    return true;
}

static struct {
    _Alignas(struct dirent64) char entries[1 << 14];
    long size;
    bool listed;
} listing;

static void list_folder(const char *folder) {
    listing.listed = true;
    long descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return;
    for (long got; (got = SYSTEM_CALL(SYS_getdents64, descriptor, (long)(listing.entries + listing.size),
                                      sizeof listing.entries - listing.size)) > 0;)
        listing.size += got;
    SYSTEM_CALL(SYS_close, descriptor);
}

const char *redirect_library(const char *folder, const char *wanted) {
    static char path[PATH_BYTES];
    LibraryName name = parse_name(base_name(wanted));
    if (!name.stem) return NULL;
    if (!listing.listed) list_folder(folder);
    const struct dirent64 *best = NULL, *entry;
    for (long at = 0; at < listing.size; at += entry->d_reclen) {
        entry = (const struct dirent64 *)(listing.entries + at);
        LibraryName ours = parse_name(entry->d_name);
        if (!same_stem(ours, name) || (name.major != NO_VERSION && name.major != ours.major)) continue;
        if (!best || ours.major > parse_name(best->d_name).major) best = entry;
    }
    return best && JOIN(path, folder, "/", best->d_name) ? path : NULL;
}

bool is_wrapped_library(const char *name) {
    return same_stem(parse_name(base_name(name)), parse_name(WRAPPED_LIBRARY)) ||
           !string_compare(name, WRAPPED_LIBRARY_PATH);
}

const char *redirect_wrapped_library(const char *folder, const char *candidate) {
    static char real[PATH_BYTES];
    if (!string_compare(candidate, WRAPPED_LIBRARY_PATH)) return *real ? real : candidate;
    if (base_name(candidate) == candidate || SYSTEM_CALL(SYS_faccessat, AT_FDCWD, (long)candidate, R_OK))
        return candidate;
    const char *ours = redirect_library(folder, candidate);
    if (ours && string_compare(ours, candidate) != 0) JOIN(real, candidate);
    return ours ?: candidate;
}
