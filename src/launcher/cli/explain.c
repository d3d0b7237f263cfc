// `warpcheck explain`. Its text is built in from the manual: in findings.md a kind is a section and an error a table's
// row, and in messages.md another tool's message is a section and a library's status a row.
#include "launcher/cli/commands.h"

#include "base/scan.h"
#include "base/spelling.h"
#include "cuda/api/errors.h"
#include "cuda/entry/error_words.h"
#include "launcher/report/report.h"

#include <ctype.h>
#include <cuda.h>
#include <driver_types.h>
#include <string.h>
#include <strings.h>

#define PAGE(symbol, file) \
    extern const char symbol[]; \
    __asm__(".pushsection .rodata\n.globl " #symbol "; .hidden " #symbol "\n" #symbol \
            ": .incbin \"" MANUAL_FOLDER file "\"; .byte 0\n# " MANUAL_DIGEST "\n.popsection")
PAGE(findings_page, "/findings.md");
PAGE(messages_page, "/messages.md");

#define X(name) #name,
static const char *const error_names[] = {RUNTIME_ERRORS(X) DRIVER_ERRORS(X)};
#undef X
#define X(name) name,
static const int error_codes[] = {RUNTIME_ERRORS(X) DRIVER_ERRORS(X)};
#undef X

// What follows the first `before`, `name`, `after` on the page, or NULL.
static const char *text_after(const char *before, const char *name, const char *after) {
    Text mark = {0};
    text_printf(&mark, "%s%s%s", before, name, after);
    const char *found = mark.failed ? NULL : strstr(findings_page, mark.bytes);
    if (found) found += mark.length;
    text_free(&mark);
    return found;
}

// A message may have several meanings.
static void begin_meaning(Text *out) {
    if (out->length) text_printf(out, "\n---- or ----\n\n");
}

static void explain_kind(Text *out, const char *name) {
    begin_meaning(out);
    const char *section = text_after("\n## ", name, "\n"), *end = section ? strstr(section, "\n## ") : NULL;
    text_printf(out, "%s\n", name);
    if (end) text_append(out, section, end - section);
}

// `cells` are the last two of a row: the meaning, and the kinds of finding.
static void explain_row(Text *out, const char *cells) {
    const char *kinds = strchr(cells, '|') + 1;
    int length = (int)strcspn(kinds, "|") - 1;
    text_printf(out, "\n\n%.*s\n", (int)(kinds - cells) - 2, cells);
    if (length > 0)
        text_printf(out,
                    "\nRun the program under warpcheck for the cause and its line. These kinds explain more:%.*s\n",
                    length, kinds);
}

static void explain_error(Text *out, int code) {
    const char *row = NULL;
    begin_meaning(out);
    text_printf(out, "error %d:", code);
    for (size_t i = 0, count = 0; i < COUNT_OF(error_codes); i++) {
        if (error_codes[i] != code) continue;
        text_printf(out, "%s %s", count++ ? "," : "", error_names[i]);
        if (!row) row = text_after("\n| `", error_names[i], "` | ");
    }
    if (row)
        explain_row(out, row);
    else
        text_printf(out, "\n\nThis is an uncommon error; the toolkit's driver_types.h and cuda.h describe it.\n");
}

// Whether the words of `part` stand together in `whole`. Case does not matter, nor what lies between two words.
static bool has_words(const char *whole, const char *part, size_t length) {
    const char *end = part + length;
    while (part < end && !isalnum((unsigned char)*part)) part++;
    for (const char *start = whole; *start && part < end; start++) {
        if (start != whole && isalnum((unsigned char)start[-1])) continue;
        const char *a = start, *b = part;
        while (b < end && isalnum((unsigned char)*b) && tolower((unsigned char)*a) == tolower((unsigned char)*b)) {
            const char *after = ++a;
            for (b++; b < end && !isalnum((unsigned char)*b); b++)
                while (*a && !isalnum((unsigned char)*a)) a++;
            if (b == end && !isalnum((unsigned char)*after)) return true;
        }
    }
    return false;
}

static bool holds(const char *whole, const char *part) { return has_words(whole, part, strlen(part)); }

// The first number in the text, or -1.
static long number_in(const char *words) {
    for (const char *at = words; *at; at++)
        if (isdigit((unsigned char)*at) && (at == words || !isalnum((unsigned char)at[-1])))
            return strtol(at, NULL, strncasecmp(at, "0x", 2) == 0 ? 16 : 10);
    return -1;
}

// A status by its name, or by its library's name and its number.
static void explain_statuses(Text *out, const char *words, bool by_number) {
    for (const char *row = messages_page; (row = strstr(row, "\n| `"));) {
        const char *name = row += strlen("\n| `");
        size_t length = strcspn(name, "`");
        char *cells;
        long number = strtol(name + length + strlen("` | "), &cells, 10);
        if (by_number ? number != number_in(words) || !has_words(words, name, strcspn(name, "_"))
                      : !has_words(words, name, length))
            continue;
        begin_meaning(out);
        text_printf(out, "status %ld: %.*s", number, (int)length, name);
        explain_row(out, cells + strlen(" | "));
    }
}

// Each section lists its phrases in its first paragraph, between backquotes.
static void explain_messages(Text *out, const char *words) {
    static const char mark[] = "\n\nSeen as: ";
    for (const char *title = messages_page; (title = strstr(title, "\n## "));) {
        const char *phrases = strchr(title += strlen("\n## "), '\n');
        if (!starts_with(phrases, mark)) continue;
        const char *body = strstr(phrases + strlen(mark), "\n\n");
        bool fits = false;
        for (const char *at = strchr(phrases, '`'); at < body; at = strchr(strchr(at + 1, '`') + 1, '`'))
            fits |= has_words(words, at + 1, strcspn(at + 1, "`"));
        if (!fits) continue;
        begin_meaning(out);
        text_printf(out, "%.*s", (int)(phrases - title), title);
        text_append(out, body, strstr(body, "\n## ") - body);
    }
}

// An error's name or number, the line that a program printed, or a phrase from it that only one error has.
static void explain_errors(Text *out, const char *words) {
    char *end;
    long number = strtol(words, &end, strncasecmp(words, "0x", 2) == 0 ? 16 : 10);
    for (size_t i = 0; i < COUNT_OF(error_codes); i++) {
        if (!holds(words, error_names[i]) && (end == words || *end || number != error_codes[i])) continue;
        explain_error(out, error_codes[i]);
        return;
    }
    const CodeText *longest_within = NULL, *with_phrase = NULL;
    size_t phrases = 0;
    for (const CodeText *error = error_words; error < error_words + COUNT_OF(error_words); error++) {
        if (strcasestr(words, error->text) && (!longest_within || strlen(error->text) > strlen(longest_within->text)))
            longest_within = error;
        if (!strchr(words, ' ') || !strcasestr(error->text, words)) continue;
        with_phrase = error;
        phrases++;
    }
    const CodeText *found = longest_within ?: phrases == 1 ? with_phrase : NULL;
    if (found) explain_error(out, found->code);
}

// The kinds that the words hold, as a finding's first line does; else those that hold the words, as for "race".
static void explain_kinds(Text *out, const char *words) {
    for (FindingKind kind = 0; kind < KIND_COUNT; kind++)
        if (holds(words, kind_names[kind])) explain_kind(out, kind_names[kind]);
    for (FindingKind kind = out->length ? KIND_COUNT : 0; kind < KIND_COUNT; kind++)
        if (holds(kind_names[kind], words) || (strlen(words) > 4 && strcasestr(kind_names[kind], words)))
            explain_kind(out, kind_names[kind]);
}

static void explain_words(Text *out, const char *words) {
    const char *tag = strrchr(words, '[');
    for (FindingKind kind = 0; kind < KIND_COUNT && !out->length; kind++)
        if (strcasecmp(words, kind_names[kind]) == 0 || (tag && holds(tag, kind_names[kind])))
            explain_kind(out, kind_names[kind]);
    if (!out->length) explain_statuses(out, words, false);
    if (out->length) return;
    explain_messages(out, words);
    explain_errors(out, words);
    if (!out->length) explain_statuses(out, words, true);
    if (!out->length) explain_kinds(out, words);
    if (out->length || !holds(words, "error")) return;
    for (size_t i = 0; i < COUNT_OF(error_codes) && !out->length; i++)
        if (number_in(words) == error_codes[i]) explain_error(out, error_codes[i]);
}

static void complain_of(const char *word) {
    const char *error = nearest_spelling(word, error_names, COUNT_OF(error_names), strncasecmp(word, "cuda", 4) != 0);
    Text choices = {0};
    append_choices(&choices, word, kind_names, KIND_COUNT);
    if (*word && !word[strspn(word, "0123456789")])
        complain("CUDA has no error %s", word);
    else if (error)
        complain("there is no error '%s'; did you mean '%s'?", word, error);
    else
        complain("'%s' is no kind of finding, CUDA error or known message; %s", word, text_string(&choices));
    text_free(&choices);
}

int explain_command(const Options *options) {
    Text out = {0}, words = {0};
    if (!options->operand_count) {
        text_printf(&out, "Give an error's name, number or message, or one of these kinds of finding:\n");
        for (FindingKind kind = 0; kind < KIND_COUNT; kind++) text_printf(&out, "  %s\n", kind_names[kind]);
        return print_output(&out);
    }
    for (size_t i = 0; i < options->operand_count; i++) text_printf(&words, "%s%s", i ? " " : "", options->operands[i]);
    explain_words(&out, text_string(&words));
    if (!out.length) complain_of(text_string(&words));
    text_free(&words);
    return out.length ? print_output(&out) : STATUS_OUR_FAILURE;
}
