#include "launcher/process/descendants.h"

#include "base/file.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

static void add_children(Processes *found, pid_t parent) {
    char path[64 + NAME_MAX];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = opendir(path);
    if (!threads) return;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/children", parent, thread->d_name);
        Text list = {0};
        char *next = *thread->d_name != '.' && file_read(path, &list) ? list.bytes : NULL;
        for (pid_t child; next && (child = (pid_t)strtol(next, &next, 10)) && ARRAY_PUSH(found, child);) continue;
        text_free(&list);
    }
    closedir(threads);
}

void descendants_list(Processes *found) { descendants_list_except(found, &(Processes){0}); }

void descendants_list_except(Processes *found, const Processes *others) {
    add_children(found, getpid());
    ARRAY_EACH (other, others)
        ARRAY_EACH (child, found)
            if (*child == *other) *child = found->items[--found->count];
    for (size_t i = 0; i < found->count; i++) add_children(found, found->items[i]);
}

pid_t parent_of(pid_t process) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", process);
    Text status = {0};
    const char *field = file_read(path, &status) ? strstr(text_string(&status), "\nPPid:") : NULL;
    pid_t parent = field ? (pid_t)strtol(field + strlen("\nPPid:"), NULL, 10) : 0;
    text_free(&status);
    return parent;
}

void describe_process(Text *text, pid_t process) {
    enum { SHOWN_BYTES = 160 };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/cmdline", process);
    Text words = {0};
    text_printf(text, "%d", process);
    if (file_read(path, &words) && words.length) {
        for (size_t i = 0; i + 1 < words.length; i++)
            if (!words.bytes[i] || words.bytes[i] == '\n') words.bytes[i] = ' ';
        text_printf(text, " (%.*s%s)", SHOWN_BYTES, words.bytes, strlen(words.bytes) > SHOWN_BYTES ? "..." : "");
    }
    text_free(&words);
}

bool is_descendant(pid_t process) {
    while (process > 0 && process != getpid()) process = parent_of(process);
    return process > 0;
}
