#include "launcher/options/words.h"

#include <ctype.h>
#include <string.h>

static bool escapes(const char *at, char quote) {
    return *at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1])));
}

const char *split_words(char *line, ShellWords *words) {
    for (char *from = line;;) {
        while (isspace((unsigned char)*from)) from++;
        if (!ARRAY_PUSH(words, *from ? from : NULL)) return "out of memory";
        if (!*from) return NULL;
        char *to = from, quote = '\0';
        for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
            if (escapes(from, quote))
                *to++ = *++from;
            else if (quote && *from == quote)
                quote = '\0';
            else if (!quote && (*from == '"' || *from == '\''))
                quote = *from;
            else
                *to++ = *from;
        }
        if (quote) return "a quote is not closed";
        from += *from != '\0';
        *to = '\0';
    }
}
