#include "debugger/packet.h"

#include "base/scan.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ESCAPE = '}', ESCAPE_FLIP = 0x20, CHECKSUM_DIGITS = 2 };

static const char digits[] = "0123456789abcdef";

static int digit_value(char digit) {
    if (digit >= '0' && digit <= '9') return digit - '0';
    digit |= 'a' ^ 'A';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static int byte_value(const char *pair) {
    return digit_value(pair[0]) < 0 || digit_value(pair[1]) < 0 ? -1 : digit_value(pair[0]) << 4 | digit_value(pair[1]);
}

static uint8_t checksum(const char *bytes, size_t size) {
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++) sum += bytes[i];
    return sum;
}

static void drop_input(RemoteConnection *remote, size_t size) {
    memmove(remote->input.bytes, remote->input.bytes + size, remote->input.length - size + 1);
    remote->input.length -= size;
}

static void unescape(Text *packet, const char *bytes, size_t size) {
    packet->length = 0;
    text_append(packet, "", 0);
    for (size_t i = 0; i < size; i++) {
        char byte = (char)(bytes[i] == ESCAPE && i + 1 < size ? bytes[++i] ^ ESCAPE_FLIP : bytes[i]);
        text_append(packet, &byte, 1);
    }
    if (packet->bytes) packet->bytes[packet->length] = '\0';
}

// packet = "$" bytes "#" checksum
ReceiveResult remote_take(RemoteConnection *remote, Text *packet) {
    while (remote->input.length) {
        const char *start = remote->input.bytes, *end = start + remote->input.length;
        while (start < end && *start != '$' && *start != INTERRUPT_BYTE) start++;
        bool interrupts = start < end && *start == INTERRUPT_BYTE;
        drop_input(remote, start - remote->input.bytes + interrupts);
        if (interrupts) return RECEIVED_INTERRUPT;
        start = remote->input.bytes;
        size_t length = remote->input.length, size = 1;
        while (size < length && start[size] != '#' && start[size] != '$') size++;
        bool is_cut = (size < length && start[size] == '$') || (remote->limit && size > remote->limit);
        if (!is_cut && size + CHECKSUM_DIGITS >= length) break;
        bool is_sound = !is_cut && byte_value(start + size + 1) == checksum(start + 1, size - 1);
        if (is_sound) unescape(packet, start + 1, size - 1);
        drop_input(remote, is_sound ? size + 1 + CHECKSUM_DIGITS : size);
        if (remote->acknowledges) remote_send_bytes(remote, is_sound ? "+" : "-", 1);
        if (is_sound) return packet->failed ? RECEIVED_CLOSED : RECEIVED_PACKET;
    }
    return RECEIVED_NOTHING;
}

ReceiveResult remote_receive(RemoteConnection *remote, Text *packet, bool waits) {
    for (;;) {
        ReceiveResult received = remote_take(remote, packet);
        if (received != RECEIVED_NOTHING) return received;
        char bytes[8192];
        ssize_t size = TEMP_FAILURE_RETRY(recv(remote->descriptor, bytes, sizeof bytes, waits ? 0 : MSG_DONTWAIT));
        if (size < 0 && errno == EAGAIN) return RECEIVED_NOTHING;
        if (size > 0) text_append(&remote->input, bytes, size);
        if (size <= 0 || remote->input.failed) return RECEIVED_CLOSED;
    }
}

void remote_send_bytes(RemoteConnection *remote, const void *bytes, size_t size) {
    for (const char *next = bytes; size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(remote->descriptor, next, size, MSG_NOSIGNAL));
        if (sent <= 0) return;
        next += sent;
        size -= sent;
    }
}

void remote_send(RemoteConnection *remote, const char *packet) { remote_send_sized(remote, packet, strlen(packet)); }

void remote_send_sized(RemoteConnection *remote, const char *packet, size_t size) {
    Text frame = {0};
    text_append(&frame, "$", 1);
    for (const char *end = packet + size; packet < end;) {
        size_t plain = 0;
        while (packet + plain < end && !(packet[plain] && strchr("$#}*", packet[plain]))) plain++;
        text_append(&frame, packet, plain);
        if ((packet += plain) < end) text_printf(&frame, "%c%c", ESCAPE, *packet++ ^ ESCAPE_FLIP);
    }
    if (!frame.failed) text_printf(&frame, "#%02x", checksum(frame.bytes + 1, frame.length - 1));
    if (frame.failed)
        shutdown(remote->descriptor, SHUT_RDWR);
    else
        remote_send_bytes(remote, frame.bytes, frame.length);
    text_free(&frame);
}

void remote_close(RemoteConnection *remote) {
    if (remote->descriptor >= 0) close(remote->descriptor);
    text_free(&remote->input);
    *remote = (RemoteConnection){-1};
}

static int open_socket(const char *folder, const char *name, bool listens) {
    struct sockaddr_un address = {AF_UNIX};
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder, name) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    if (listens ? !bind(descriptor, (struct sockaddr *)&address, sizeof address) && !listen(descriptor, SOMAXCONN)
                : !TEMP_FAILURE_RETRY(connect(descriptor, (struct sockaddr *)&address, sizeof address)))
        return descriptor;
    close(descriptor);
    return -1;
}

int remote_listen(const char *folder, const char *name) { return open_socket(folder, name, true); }
int remote_connect(const char *folder, const char *name) { return open_socket(folder, name, false); }

void packet_put_hex(Text *packet, const void *bytes, size_t size) {
    for (const uint8_t *byte = bytes; size--; byte++)
        text_append(packet, (char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
}

bool packet_take_number(const char **at, uint64_t *number) {
    const char *start = *at;
    for (*number = 0; digit_value(**at) >= 0; ++*at) {
        if (*number >> 60) return false;
        *number = *number << 4 | digit_value(**at);
    }
    return *at > start;
}

bool packet_take_range(const char **at, uint64_t *first, uint64_t *second) {
    return packet_take_number(at, first) && take_word(at, ",") && packet_take_number(at, second);
}

// point = kind "," address "," size
bool packet_take_point(const char **at, uint64_t *kind, uint64_t *address, uint64_t *size) {
    return packet_take_number(at, kind) && *kind <= Z_ACCESS && take_word(at, ",") &&
           packet_take_range(at, address, size);
}

void packet_take_hex(const char **at, Text *bytes) {
    for (int value; (value = byte_value(*at)) >= 0; *at += 2) text_append(bytes, &(char){(char)value}, 1);
}
