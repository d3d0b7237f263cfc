#include "launcher/server/string_sources.h"

#include "base/file.h"
#include "launcher/report/source.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static bool is_file(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode);
}

static bool holds(const char *path, const char *text) {
    Text content = {0};
    bool is_same =
        is_file(path) && file_read_within(path, SOURCE_FILE_LIMIT, &content) && !strcmp(text_string(&content), text);
    text_free(&content);
    return is_same;
}

static bool make_folder(const Text *path) { return !path->failed && (!mkdir(path->bytes, 0777) || errno == EEXIST); }

// The folder is named after the text, so a file is never replaced by another, and runs agree on its path.
static bool write_source(Text *path, const char *name, const char *text) {
    if (!make_folder(path)) return false;
    text_printf(path, "/%016" PRIx64, hash_string(0, text));
    if (!make_folder(path)) return false;
    text_printf(path, "/%s", name);
    if (path->failed || is_file(path->bytes)) return !path->failed;
    Draft draft;
    if (!draft_begin(&draft, path->bytes)) return false;
    (void)fputs(text, draft.file);
    return draft_publish(&draft, path->bytes);
}

void string_sources_answer(Report *report, const char *tracefile, FieldReader *fields, Text *reply) {
    const char *named = take_string(fields), *text = take_string(fields);
    char *resolved = named && text && is_file(tracefile) && !holds(named, text) ? realpath(tracefile, NULL) : NULL;
    if (!resolved) return;
    Text path = {0};
    text_printf(&path, "%s.sources", resolved);
    if (write_source(&path, basename(named), text))
        put_string(reply, path.bytes);
    else
        report_note(report, &report->failures, "cannot write %s: %s", text_string(&path), strerror(errno));
    text_free(&path);
    free(resolved);
}
