#include "launcher/process/program.h"

#include "host/x86_64/process.h"
#include "launcher/report/report.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// Gives 0 or an errno.
static int executable_error(const char *path) {
    struct stat status;
    if (stat(path, &status)) return errno;
    if (S_ISDIR(status.st_mode)) return EISDIR;
    return S_ISREG(status.st_mode) && !access(path, X_OK) ? 0 : EACCES;
}

static int search_path(const char *name, Text *path) {
    int error = ENOENT;
    const char *folders = getenv("PATH");
    for (const char *next = folders ? folders : "/usr/bin:/bin";; next++) {
        int length = (int)strcspn(next, ":");
        path->length = 0;
        text_printf(path, "%.*s%s/%s", length, next, length ? "" : ".", name);
        int found = executable_error(text_string(path));
        if (!found) return 0;
        if (found == EACCES) error = found;
        if (!*(next += length)) return error;
    }
}

static bool read_at(const char *path, void *bytes, size_t size, off_t offset) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    bool whole = pread(descriptor, bytes, size, offset) == (ssize_t)size;
    close(descriptor);
    return whole;
}

static int check_format(const char *name, const char *path, Text *problem) {
    Elf64_Ehdr header;
    if (!read_at(path, &header, sizeof header, 0)) return 0;
    bool is_elf = !memcmp(header.e_ident, ELFMAG, SELFMAG);
    if (is_elf && header.e_ident[EI_CLASS] == ELFCLASS32) {
        text_printf(problem,
                    "%s is a 32-bit program, and only 64-bit ones can be checked; build it with -m64, or look at "
                    "its device code with 'warpcheck inspect'",
                    name);
        return STATUS_INCOMPLETE;
    }
    if (is_elf ? header.e_machine == HOST_ELF_MACHINE : !memchr(&header, '\0', sizeof header)) return 0;
    text_printf(problem,
                "cannot execute %s: it is not a program for " HOST_NAME " Linux; 'warpcheck inspect' may still read it",
                name);
    return STATUS_CANNOT_EXECUTE;
}

bool program_has_our_format(const char *path) {
    Text problem = {0};
    int refusal = check_format(path, path, &problem);
    text_free(&problem);
    return !refusal;
}

bool is_source_name(const char *path) { return !fnmatch("*.@(cu|cuh|c|cc|cpp|h|hpp)", path, FNM_EXTMATCH); }

int program_locate(const char *name, Text *path) {
    if (!strchr(name, '/')) return search_path(name, path);
    text_printf(path, "%s", name);
    return executable_error(name);
}

int program_find(const Options *options, const char *name, Text *path, Text *problem) {
    bool is_path = strchr(name, '/');
    int error = program_locate(name, path);
    if (path->failed) {
        text_printf(problem, "out of memory");
        return STATUS_OUR_FAILURE;
    }
    if (!error) return check_format(name, text_string(path), problem);
    if (is_source_name(name) && !access(name, F_OK)) {
        text_printf(problem, "%s is source code; build it with 'nvcc -g -lineinfo %s -o app', and give ./app", name,
                    name);
        return is_path ? STATUS_CANNOT_EXECUTE : STATUS_NOT_FOUND;
    }
    if (error != ENOENT && error != ENOTDIR) {
        text_printf(problem, "cannot execute %s: %s", name, strerror(error));
        return STATUS_CANNOT_EXECUTE;
    }
    text_printf(problem, "%s: not found", name);
    const char *command = is_path ? NULL : command_spelled_like(options->commands, name);
    if (!is_path && !executable_error(name))
        text_printf(problem, "; did you mean ./%s?", name);
    else if (!strcmp(name, "help") || !strcmp(name, "version"))
        text_printf(problem, "; did you mean 'warpcheck --%s'?", name);
    else if (command)
        text_printf(problem, "; did you mean 'warpcheck %s', with the options after it?", command);
    return STATUS_NOT_FOUND;
}

bool program_is_static(const char *path) {
    Elf64_Ehdr header;
    if (!read_at(path, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_at(path, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) ||
            segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

// A library that is not the compiler's own may do anything.
static bool may_start_programs(const char *import) {
    return !fnmatch("*@(exec[lv]*|system|popen|posix_spawn*|wordexp|dl?(m)open|syscall)", import, FNM_EXTMATCH) ||
           (strstr(import, ".so") &&
            fnmatch("@(ld-linux|lib@(c|m|dl|rt|pthread|gcc_s|stdc++)).so*", import, FNM_EXTMATCH));
}

static bool imports_nothing_that_starts_programs(Elf *elf) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC) continue;
        const char *name;
        for (size_t at = 0; (name = elf_strptr(elf, header.sh_link, at)); at += strlen(name) + 1)
            if (may_start_programs(name)) return false;
        return true;
    }
    return false;
}

bool program_is_32_bit_leaf(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ, NULL);
    bool is_leaf = gelf_getclass(elf) == ELFCLASS32 && imports_nothing_that_starts_programs(elf);
    elf_end(elf);
    close(descriptor);
    return is_leaf;
}

const char *program_why_not_entered(const char *path) {
    struct stat status;
    unsigned char class = 0;
    if (read_at(path, &class, 1, EI_CLASS) && class == ELFCLASS32) return "it is a 32-bit program; build it with -m64";
    if (program_is_static(path)) return "it is statically linked; link it without -static";
    if (!stat(path, &status) && status.st_mode & (S_ISUID | S_ISGID))
        return "it is set-user-ID or set-group-ID; check a plain copy of it";
    return "its loader did not take our module from LD_AUDIT; it must be a 64-bit program that uses glibc";
}

void append_library_path(Text *path, const char *name) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) path->failed = true;
    for (int level = 0; level < 2 && strchr(self, '/'); level++) *strrchr(self, '/') = '\0';
    text_printf(path, "%s/lib/warpcheck%s%s", self, *name ? "/" : "", name);
}

const char *socket_folder(void) {
    enum { LONGEST_FOLDER = 64 }; // a socket's whole path must fit in 108 bytes
    const char *folder = getenv("TMPDIR");
    return folder && *folder == '/' && strlen(folder) <= LONGEST_FOLDER ? folder : P_tmpdir;
}

static _Noreturn void exec_when_released(int release_socket, const char *path, char *const *argv,
                                         const StringList *assignments, const sigset_t *mask) {
    // If the launcher is killed, nothing should run on unwatched. Its end of the gate closes too.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char released;
    if (TEMP_FAILURE_RETRY(read(release_socket, &released, 1)) == 1) {
        ARRAY_EACH (assignment, assignments) putenv((char *)*assignment);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(path, argv);
        send(release_socket, &errno, sizeof errno, MSG_NOSIGNAL);
    }
    _exit(STATUS_CANNOT_EXECUTE);
}

bool child_prepare(ChildProcess *child, const char *path, char *const *argv, const StringList *assignments,
                   const sigset_t *mask) {
    int release_socket[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, release_socket)) return false;
    *child = (ChildProcess){fork(), release_socket[0]};
    close(release_socket[child->pid <= 0 ? 0 : 1]);
    if (!child->pid) exec_when_released(release_socket[1], path, argv, assignments, mask);
    if (child->pid < 0) close(release_socket[1]);
    return child->pid > 0;
}

int child_release(ChildProcess *child) {
    int error = 0;
    if (send(child->release_socket, "", 1, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(read(child->release_socket, &error, sizeof error)) < 0)
        error = errno;
    close(child->release_socket);
    return error;
}

void child_cancel(ChildProcess *child) {
    close(child->release_socket);
    waitpid(child->pid, NULL, 0);
}
