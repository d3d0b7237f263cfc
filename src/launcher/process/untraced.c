#include "launcher/process/untraced.h"

#include "base/file.h"
#include "inject/environment.h"
#include "launcher/process/exec_watch.h"
#include "launcher/process/program.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PUT_INSIDE "; put warpcheck inside that command"

static bool mentions_cuda(const char *bytes, size_t size) {
    static const char fatbin[] = "\0.nv_fatbin", driver[] = "libcuda.so.1", runtime[] = "\0libcudart.so.";
    return size > 4 && !memcmp(bytes, "\177ELF", 4) &&
           (memmem(bytes, size, fatbin, sizeof fatbin) || memmem(bytes, size, driver, sizeof driver) ||
            memmem(bytes, size, runtime, sizeof runtime - 1));
}

static bool uses_cuda(Untraced *untraced, const char *path, struct stat *status) {
    static bool answers[] = {false, true};
    if (stat(path, status) || !S_ISREG(status->st_mode)) return false;
    uint64_t facts[] = {status->st_dev, status->st_ino, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    uint64_t key = hash_bytes(0, facts, sizeof facts);
    const bool *known = map_get(&untraced->files, key);
    if (known) return *known;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    void *bytes = mmap(NULL, status->st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED) return false;
    bool uses = mentions_cuda(bytes, status->st_size);
    munmap(bytes, status->st_size);
    untraced->report->out_of_memory |= !map_put(&untraced->files, key, &answers[uses]);
    return uses;
}

static bool is_file(const UntracedProgram *program, const struct stat *status) {
    return program->device == status->st_dev && program->inode == status->st_ino;
}

// A user may have only a few watches, so the entries for one file share one for as long as it has seen nothing.
static int watch_operand(const Untraced *untraced, const char *path, const struct stat *status) {
    ARRAY_EACH (each, &untraced->programs)
        if (is_file(each, status) && !exec_watch_may_have_run(each->watch))
            return fcntl(each->watch, F_DUPFD_CLOEXEC, 0);
    return exec_watch_open(path);
}

static void close_watch(const UntracedProgram *program) {
    if (program->watch >= 0) close(program->watch);
}

// Gives false if the file does not use CUDA.
PRINTF_LIKE(4) static bool add_if_cuda(Untraced *untraced, pid_t process, const char *path, const char *format, ...) {
    struct stat status;
    if (!uses_cuda(untraced, path, &status)) return false;
    Text sentence = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&sentence, format, arguments);
    va_end(arguments);
    UntracedProgram added = {status.st_dev, status.st_ino, report_string(untraced->report, text_string(&sentence)),
                             process, process ? -1 : watch_operand(untraced, path, &status)};
    untraced->report->out_of_memory |= sentence.failed || !ARRAY_PUSH(&untraced->programs, added);
    text_free(&sentence);
    return true;
}

// Makes `path` name the file that the peer means, which may have another root and folder.
static const char *as_seen_by(pid_t peer, int folder, const char *name, Text *path) {
    path->length = 0;
    if (*name == '/' || folder == AT_FDCWD)
        text_printf(path, "/proc/%d/%s/%s", peer, *name == '/' ? "root" : "cwd", name);
    else
        text_printf(path, "/proc/%d/fd/%d%s%s", peer, folder, *name ? "/" : "", name);
    return access(text_string(path), F_OK) ? name : text_string(path);
}

// In "sudo env A=1 ./app", the first word that names a program, other than these, is most likely run.
static void add_operand(Untraced *untraced, pid_t peer, const char *wrapper, FieldReader *words) {
    static const char wrappers[] = "?(*/)@(env|nice|nohup|setsid|stdbuf|taskset|time|timeout)";
    for (bool is_found = false; !is_found && words->next < words->end && !words->failed;) {
        const char *word = take_string(words) ?: "";
        if (!*word || !fnmatch(wrappers, word, FNM_EXTMATCH)) continue;
        Text seen = {0}, path = {0};
        is_found = !program_locate(strchr(word, '/') ? as_seen_by(peer, AT_FDCWD, word, &seen) : word, &path) &&
                   (add_if_cuda(untraced, 0, text_string(&path),
                                "%s, which uses CUDA, could not be followed through %s" PUT_INSIDE, word, wrapper) ||
                    program_has_our_format(text_string(&path)));
        text_free(&seen);
        text_free(&path);
    }
}

bool untraced_note_exec(Untraced *untraced, pid_t peer, FieldReader *fields) {
    Obstacle obstacle = take_number(fields);
    int folder = (int)take_number(fields);
    const char *given = take_string(fields) ?: "", *first = fields->next < fields->end ? take_string(fields) : NULL;
    const char *name = *given || !first ? given : first;
    // The loader, which ldd runs, is static but honours LD_AUDIT.
    if (obstacle == OBSTACLE_LOADER && !fnmatch("?(*/)ld@(-*.so*|.so)", name, FNM_EXTMATCH)) return false;
    Text seen = {0};
    const char *path = as_seen_by(peer, folder, given, &seen);
    const char *why = obstacle == OBSTACLE_MODULE_HIDDEN ? "it cannot read warpcheck's files" PUT_INSIDE
                      : obstacle == OBSTACLE_IDENTITY
                          ? "it runs with other rights than its parent, as a set-user-ID program does"
                          : program_why_not_entered(path);
    if (!add_if_cuda(untraced, peer, path, "%s, which uses CUDA, could not be checked: %s", name, why)) {
        add_operand(untraced, peer, name, fields);
        // Their processes are closed to us, so we cannot tell.
        if (obstacle == OBSTACLE_IDENTITY && geteuid())
            report_note(untraced->report, &untraced->report->unchecked, "whatever %s started with its own rights",
                        name);
    }
    bool is_better_without = obstacle == OBSTACLE_LOADER && program_is_32_bit_leaf(path);
    text_free(&seen);
    return is_better_without;
}

void untraced_note_join(Untraced *untraced, pid_t peer) {
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/exe", peer);
    if (!untraced->programs.count || stat(path, &status)) return;
    ARRAY_EACH (each, &untraced->programs)
        if (is_file(each, &status) && (!each->process || each->process == peer)) {
            close_watch(each);
            *each = untraced->programs.items[--untraced->programs.count];
            return;
        }
}

// A debugger maps libraries too, but not as code.
static bool maps_code_of(const char *maps, const char *name) {
    for (const char *found = maps; (found = strstr(found, name)); found++) {
        const char *line = memrchr(maps, '\n', found - maps) ?: maps;
        if (memmem(line, found - line, " r-xp ", 6)) return true;
    }
    return false;
}

// Gives why a process that uses CUDA is not followed, or NULL.
static const char *why_untraced(Untraced *untraced, pid_t process, const char *program) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", process);
    Text text = {0};
    struct stat status;
    const char *why = NULL, *maps = file_read(path, &text) ? text_string(&text) : "";
    // The list is cut short if the process ends. The loader maps our module before the C library.
    if (strstr(maps, UNREACHABLE_MARK))
        why = "it cannot reach the launcher" PUT_INSIDE;
    else if (strstr(maps, "[stack]") && !strstr(maps, AUDIT_MODULE_MARK) &&
             (maps_code_of(maps, "/libcuda.so") || maps_code_of(maps, "/libcudart") ||
              ((strstr(maps, "/libc.so") || program_is_static(program)) && uses_cuda(untraced, program, &status))))
        why = "it was started out of our sight" PUT_INSIDE;
    text_free(&text);
    return why;
}

void untraced_scan_process(Untraced *untraced, pid_t process) {
    char link[64], name[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", process);
    // It is asked twice, since the map is not read in one piece.
    const char *why = why_untraced(untraced, process, link) ? why_untraced(untraced, process, link) : NULL;
    if (!why) return;
    Report *report = untraced->report;
    report->not_entered = true;
    struct stat status;
    if (stat(link, &status) || readlink(link, name, sizeof name - 1) < 0) {
        report_note(report, &report->unchecked, "a process that uses CUDA could not be followed: %s", why);
        return;
    }
    ARRAY_EACH (each, &untraced->programs)
        if (is_file(each, &status)) {
            report_note(report, &report->unchecked, "%s", each->sentence);
            return;
        }
    report_note(report, &report->unchecked, "%s, which uses CUDA, could not be followed: %s", name, why);
}

void untraced_report(Untraced *untraced) {
    ARRAY_EACH (each, &untraced->programs) {
        if (!exec_watch_may_have_run(each->watch)) continue;
        untraced->report->not_entered = true;
        report_note(untraced->report, &untraced->report->unchecked, "%s", each->sentence);
    }
}

void untraced_free(Untraced *untraced) {
    ARRAY_EACH (each, &untraced->programs) close_watch(each);
    ARRAY_FREE(&untraced->programs);
    map_free(&untraced->files);
}
