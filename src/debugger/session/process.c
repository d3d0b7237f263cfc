#include "debugger/session/process.h"

#include "base/file.h"
#include "base/scan.h"
#include "debugger/machine.h"
#include "debugger/packet.h"
#include "finding/exit_status.h"
#include "finding/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

// gdb's script loads the program that this names.
#define PROGRAM_VARIABLE "WARPCHECK_DEBUG_PROGRAM"

typedef ARRAY(char *) ExecArguments;

static sigset_t mask_before;

static bool add_word(Invocation *invocation, Text word) {
    text_append(&word, "", 0);
    if (!word.failed && ARRAY_PUSH(&invocation->words, word)) return true;
    text_free(&word);
    return false;
}

static bool add_given(Invocation *invocation, const char *given) {
    Text word = {0};
    text_printf(&word, "%s", given);
    return add_word(invocation, word);
}

// packet = [program] {";" argument}, each in hex
bool invocation_parse(Invocation *invocation, const char *packet, char *const *command, const char *folder) {
    invocation_free(invocation);
    Text program = {0};
    packet_take_hex(&packet, &program);
    bool is_sound = program.length ? add_word(invocation, program) : *command && add_given(invocation, *command);
    invocation->is_typed = *packet;
    while (is_sound && take_word(&packet, ";")) {
        Text word = {0};
        packet_take_hex(&packet, &word);
        if (strpbrk(text_string(&word), "*?[~$`") && !invocation->for_shell.length)
            text_printf(&invocation->for_shell, "%s/" ARGUMENTS_FILE, folder);
        is_sound = add_word(invocation, word) && !invocation->for_shell.failed;
    }
    for (size_t i = 1; is_sound && !invocation->is_typed && *command && command[i]; i++)
        is_sound = add_given(invocation, command[i]);
    if (!is_sound || *packet) invocation_free(invocation);
    return invocation->words.count;
}

void invocation_free(Invocation *invocation) {
    ARRAY_EACH (word, &invocation->words) text_free(word);
    ARRAY_FREE(&invocation->words);
    text_free(&invocation->for_shell);
}

bool surroundings_add(Surroundings *surroundings, const char *hex) {
    Text variable = {0};
    packet_take_hex(&hex, &variable);
    if (variable.length && ARRAY_PUSH(&surroundings->variables, variable)) return true;
    text_free(&variable);
    return false;
}

void surroundings_reset(Surroundings *surroundings) {
    ARRAY_EACH (variable, &surroundings->variables) text_free(variable);
    ARRAY_FREE(&surroundings->variables);
}

int process_take_signals(void) {
    static const int taken[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(taken); i++) sigaddset(&set, taken[i]);
    sigprocmask(SIG_BLOCK, &set, &mask_before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static _Noreturn void give_up(const char *verb, const char *name) {
    int error = errno;
    fprintf(stderr, "warpcheck: cannot %s %s: %s\n", verb, name, strerror(error));
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
}

static void add_argument(ExecArguments *arguments, const char *word) {
    if (!ARRAY_PUSH(arguments, (char *)word)) give_up("pass on", word ? word : "the arguments");
}

static _Noreturn void execute(ExecArguments *arguments) {
    add_argument(arguments, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
    execvp(arguments->items[0], arguments->items);
    give_up("execute", arguments->items[0]);
}

pid_t process_start_gdb(char *const *words, size_t count, const char *program) {
    pid_t child = fork();
    if (child) return child < 0 ? 0 : child;
    ExecArguments arguments = {0};
    for (size_t i = 0; i < count; i++) add_argument(&arguments, words[i]);
    unsetenv("LD_AUDIT");
    setenv(CHANNEL_VARIABLE, CHANNEL_NONE, true);
    setenv(PROGRAM_VARIABLE, program ?: "", true);
    execute(&arguments);
}

static void open_as(int descriptor, const char *path, int flags) {
    int opened = open(path, flags | O_NOCTTY | O_CLOEXEC, 0666);
    if (opened < 0 || dup2(opened, descriptor) < 0) give_up("open", path);
}

// Gives how many words the redirection has, or 0 if this is none.
static size_t redirect(const Text *word, const Text *end) {
    static const struct {
        const char *sign;
        int descriptor, flags;
    } redirections[] = {{"<", STDIN_FILENO, O_RDONLY},
                        {">>", STDOUT_FILENO, O_WRONLY | O_CREAT | O_APPEND},
                        {">", STDOUT_FILENO, O_WRONLY | O_CREAT | O_TRUNC},
                        {"2>", STDERR_FILENO, O_WRONLY | O_CREAT | O_TRUNC}};
    const char *rest = text_string(word);
    for (size_t i = 0; i < COUNT_OF(redirections); i++) {
        if (!take_word(&rest, redirections[i].sign)) continue;
        if (!strcmp(rest, "&1"))
            dup2(STDOUT_FILENO, redirections[i].descriptor);
        else
            open_as(redirections[i].descriptor, *rest || word + 1 == end ? rest : text_string(word + 1),
                    redirections[i].flags);
        return *rest ? 1 : 2;
    }
    return 0;
}

static void add_redirecting(ExecArguments *arguments, const Invocation *invocation) {
    const Text *word = invocation->words.items, *end = word + invocation->words.count;
    for (add_argument(arguments, text_string(word++)); word < end;) {
        size_t taken = invocation->is_typed ? redirect(word, end) : 0;
        if (!taken) add_argument(arguments, text_string(word));
        word += max_u64(taken, 1);
    }
}

static void add_shell(ExecArguments *arguments, const Invocation *invocation) {
    Text typed = {0}, script = {0};
    bool is_read = file_read(text_string(&invocation->for_shell), &typed);
    text_printf(&script, "exec \"$0\" %s", text_string(&typed));
    if (!is_read || script.failed) give_up("read", "the arguments");
    const char *words[] = {"/bin/sh", "-c", script.bytes, text_string(invocation->words.items)};
    for (size_t i = 0; i < COUNT_OF(words); i++) add_argument(arguments, words[i]);
    text_free(&typed);
}

pid_t process_start_program(const Invocation *invocation, const Surroundings *surroundings, const char *terminal) {
    if (invocation->for_shell.length) unlink(text_string(&invocation->for_shell));
    pid_t child = fork();
    if (child) return child < 0 ? 0 : child;
    for (int descriptor = 0; terminal && descriptor <= STDERR_FILENO; descriptor++)
        open_as(descriptor, terminal, O_RDWR);
    ARRAY_EACH (variable, &surroundings->variables) putenv(variable->bytes);
    if (surroundings->folder.length && chdir(surroundings->folder.bytes)) give_up("enter", surroundings->folder.bytes);
    ExecArguments arguments = {0};
    if (!invocation->for_shell.length) add_redirecting(&arguments, invocation);
    // It shares gdb's terminal, but Ctrl-C is for gdb.
    sigaddset(&mask_before, SIGINT);
    signal(SIGINT, SIG_IGN);
    personality(ADDR_NO_RANDOMIZE); // as gdb does, so that addresses hold in the next run
    raise(SIGSTOP);
    if (invocation->for_shell.length) add_shell(&arguments, invocation);
    execute(&arguments);
}

static bool is_our_child(const char *number) {
    char path[NAME_MAX + 16], line[512] = "";
    snprintf(path, sizeof path, "/proc/%s/stat", number);
    FILE *file = fopen(path, "re");
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file) fclose(file);
    return name_end && strlen(name_end) > strlen(") S ") && strtol(name_end + strlen(") S "), NULL, 10) == getpid();
}

// A traced process ends only once each of its threads has been let go and reaped.
static bool reap(pid_t process) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    for (int status;; usleep(200)) {
        DIR *threads = opendir(path);
        if (!threads) return false;
        bool has_ended = false;
        for (const struct dirent *entry; (entry = readdir(threads));) {
            pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
            if (thread <= 0) continue;
            ptrace(PTRACE_CONT, thread, NULL, NULL);
            pid_t found = waitpid(thread, &status, WNOHANG | __WALL);
            has_ended |= thread == process && (found < 0 || (found && !WIFSTOPPED(status)));
        }
        closedir(threads);
        if (has_ended) return true;
    }
}

void process_kill_all_but(pid_t spared) {
    for (bool has_killed = true; has_killed;) {
        has_killed = false;
        DIR *processes = opendir("/proc");
        for (const struct dirent *entry; processes && (entry = readdir(processes));) {
            pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
            if (process <= 0 || process == spared || !is_our_child(entry->d_name) || kill(process, SIGKILL)) continue;
            has_killed |= reap(process);
        }
        if (processes) closedir(processes);
    }
}
