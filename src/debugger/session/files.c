// gdb reads what /proc says of the program through us.
#include "base/file.h"
#include "base/scan.h"
#include "debugger/session/session.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { GDB_ENOENT = 2, MAX_TRANSFER = 1 << 13 };

static void put_result(Text *reply, ssize_t result, const void *bytes) {
    text_printf(reply, result < 0 ? "F-1,%zx" : "F%zx", result < 0 ? GDB_ENOENT : (size_t)result);
    if (result < 0 || !bytes) return;
    text_printf(reply, ";");
    text_append(reply, bytes, result);
}

static ARRAY(int) opened;

static int *find_opened(const char **at) {
    uint64_t descriptor;
    if (!packet_take_number(at, &descriptor)) return NULL;
    ARRAY_EACH (known, &opened)
        if ((uint64_t)*known == descriptor) return known;
    return NULL;
}

static void open_for_reading(const char *at, Text *reply) {
    Text path = {0};
    uint64_t flags, mode;
    packet_take_hex(&at, &path);
    bool only_reads = take_word(&at, ",") && packet_take_range(&at, &flags, &mode) && !flags;
    int descriptor =
        only_reads && ARRAY_RESERVE(&opened, opened.count + 1) ? open(text_string(&path), O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) opened.items[opened.count++] = descriptor;
    put_result(reply, descriptor, NULL);
    text_free(&path);
}

static bool answer_file(const char *at, Text *reply) {
    char bytes[MAX_TRANSFER];
    uint64_t size, offset;
    if (take_word(&at, "open:")) {
        open_for_reading(at, reply);
    } else if (take_word(&at, "pread:")) {
        const int *file = find_opened(&at);
        bool is_sound = file && take_word(&at, ",") && packet_take_range(&at, &size, &offset);
        put_result(reply, is_sound ? pread(*file, bytes, min_u64(size, sizeof bytes), (off_t)offset) : -1, bytes);
    } else if (take_word(&at, "close:")) {
        int *file = find_opened(&at);
        put_result(reply, file ? close(*file) : -1, NULL);
        if (file) *file = opened.items[--opened.count];
    } else if (take_word(&at, "readlink:")) {
        Text path = {0};
        packet_take_hex(&at, &path);
        put_result(reply, readlink(text_string(&path), bytes, sizeof bytes), bytes);
        text_free(&path);
    } else {
        return false;
    }
    return true;
}

bool files_answer(const char *packet, Text *reply) {
    if (take_word(&packet, "vFile:")) return answer_file(packet, reply);
    if (!take_word(&packet, "qXfer:auxv:read::")) return false;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", session.loaded);
    Text whole = {0};
    uint64_t offset, size;
    if (packet_take_range(&packet, &offset, &size) && file_read(path, &whole)) {
        offset = min_u64(offset, whole.length);
        size = min_u64(size, whole.length - offset);
        text_printf(reply, offset + size < whole.length ? "m" : "l");
        text_append(reply, text_string(&whole) + offset, size);
    } else {
        text_printf(reply, ERROR_REPLY);
    }
    text_free(&whole);
    return true;
}
