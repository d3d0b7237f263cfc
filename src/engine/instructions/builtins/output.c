// printf and assert in kernels. As on hardware, their text comes out when the host next waits for the device.
#include "check/fault_text.h"
#include "engine/checks/faults.h"
#include "engine/instructions/builtins/builtins.h"
#include "engine/state/warp.h"

#include <stdio.h>
#include <string.h>

// Past the first, text is written out at once rather than lost, as it would be on hardware.
enum { MAX_BUFFERED = 8 << 20, LONGEST_STRING = 1 << 16, MAX_ARGUMENTS = 32, WIDEST_FIELD = 1 << 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Text printed, asserted;

static void write_out(Text *text, FILE *stream) {
    if (!text->length) return;
    fwrite(text->bytes, 1, text->length, stream);
    fflush(stream);
    text_free(text);
}

void virtual_flush_output(void) {
    pthread_mutex_lock(&lock);
    write_out(&printed, stdout);
    write_out(&asserted, stderr);
    pthread_mutex_unlock(&lock);
}

static void emit(const BuiltinCall *call, Text *buffer, Text *text) {
    if (call->warp->block->launch->is_trial) {
        text_free(text);
        return;
    }
    pthread_mutex_lock(&lock);
    text_append(buffer, text->bytes, text->length);
    bool is_full = buffer->length > MAX_BUFFERED;
    pthread_mutex_unlock(&lock);
    if (is_full) virtual_flush_output();
    text_free(text);
}

typedef struct Printing {
    const BuiltinCall *call;
    uint64_t arguments; // the address of the next one
    unsigned count;
    Text output;
} Printing;

static uint64_t next_argument(Printing *printing, unsigned size) {
    printing->count++;
    printing->arguments = round_up(printing->arguments, size) + size;
    return call_read(printing->call, printing->arguments - size, size, USE_PRINT);
}

// Copies a width or a precision to the host's format.
static const char *copy_number(Printing *printing, const char *at, Text *format) {
    char *end = (char *)at + 1;
    long number = *at == '*'                 ? (int32_t)next_argument(printing, 4)
                  : *at >= '0' && *at <= '9' ? strtol(at, &end, 10)
                                             : (end--, 0);
    if (end > at)
        text_printf(format, "%ld",
                    number > WIDEST_FIELD    ? WIDEST_FIELD
                    : number < -WIDEST_FIELD ? -WIDEST_FIELD
                                             : number);
    return end;
}

// Prints the conversion whose % is at `start`, and gives what follows it.
static const char *convert(Printing *printing, const char *start) {
    Text format = {0}, string = {0}, *output = &printing->output;
    const char *at = start + 1 + strspn(start + 1, "-+ #0");
    text_append(&format, start, at - start);
    at = copy_number(printing, at, &format);
    if (*at == '.') {
        text_append(&format, at, 1);
        at = copy_number(printing, at + 1, &format);
    }
    size_t lengths = strspn(at, "hlLzjt");
    bool is_long = lengths && *at != 'h';
    const char *size = is_long ? "ll" : lengths == 1 ? "h" : lengths ? "hh" : "";
    at += lengths;
    bool is_integer = *at && strchr("diouxX", *at);
    text_printf(&format, "%s%c", is_integer ? size : "", *at);
    if (format.failed || !*at || !strchr("diouxXcspeEfFgGaA", *at)) {
        text_append(output, *at == '%' ? at : start, *at == '%' ? 1 : at - start + (*at != 0));
    } else if (*at == 's') {
        uint64_t address = next_argument(printing, 8);
        if (address) call_read_string(printing->call, address, LONGEST_STRING, &string);
        text_printf(output, format.bytes, address ? text_string(&string) : "(null)");
    } else if (*at == 'p' || (is_integer && is_long)) {
        text_printf(output, format.bytes, next_argument(printing, 8));
    } else if (*at == 'c' || is_integer) {
        text_printf(output, format.bytes, (uint32_t)next_argument(printing, 4));
    } else {
        uint64_t bits = next_argument(printing, 8);
        double number;
        memcpy(&number, &bits, sizeof number);
        text_printf(output, format.bytes, number);
    }
    text_free(&format);
    text_free(&string);
    return at + (*at != 0);
}

uint64_t builtin_vprintf(BuiltinCall *call) {
    if (!call_long(call, 0)) return (uint32_t)-1;
    Text format = {0};
    call_read_string(call, call_long(call, 0), LONGEST_STRING, &format);
    Printing printing = {call, call_long(call, 2)};
    for (const char *at = text_string(&format); *at;) {
        size_t plain = printing.count < MAX_ARGUMENTS ? strcspn(at, "%") : strlen(at);
        text_append(&printing.output, at, plain);
        at = at[plain] ? convert(&printing, at + plain) : at + plain;
    }
    emit(call, &printed, &printing.output);
    text_free(&format);
    return printing.count;
}

uint64_t builtin_assert_failed(BuiltinCall *call) {
    Text condition = {0}, file = {0}, function = {0}, line = {0};
    call_read_string(call, call_long(call, 0), LONGEST_STRING, &condition);
    call_read_string(call, call_long(call, 2), LONGEST_STRING, &file);
    call_read_string(call, call_long(call, 5), LONGEST_STRING, &function);
    const Block *block = call->warp->block;
    Dim3 thread = dim3_at(block->size, warp_thread(call->warp, call->lane));
    text_printf(&line, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n", text_string(&file),
                call_word(call, 4), text_string(&function), block->position.x, block->position.y, block->position.z,
                thread.x, thread.y, thread.z, text_string(&condition));
    emit(call, &asserted, &line);

    Site site = warp_site(call->warp, call->op);
    Finding *finding =
        fault_first(call->warp, site, 1u << call->lane, KIND_DEVICE_ASSERT, SEVERITY_ERROR, site_line_key(site));
    if (finding) {
        word_failed_assertion(finding, text_string(&condition));
        if (!call->op->info->written->source)
            text_printf(&finding->details, "at %s:%u\n", text_string(&file), call_word(call, 4));
    }
    text_free(&condition);
    text_free(&file);
    text_free(&function);
    lanes_fail(call->warp, CUDA_ERROR_ASSERT);
    call->failed = true;
    return 0;
}
