// The packets of gdb's remote protocol, over a socket.
#pragma once

#include "base/text.h"

enum { PACKET_LIMIT = 1 << 16, INTERRUPT_BYTE = 3 };

#define ERROR_REPLY "E01"
// Between the session and the stub: an address that is not the device's, and the start of a packet that has no answer.
#define HOST_MEMORY_REPLY "E02"
enum { UPDATE_MARK = '%' };

// As a Z packet numbers them.
typedef enum BreakpointType { Z_SOFTWARE, Z_HARDWARE, Z_WRITE, Z_READ, Z_ACCESS } BreakpointType;

// Set `descriptor`, and leave the rest zero. A packet that is damaged, or longer than `limit`, is dropped.
typedef struct RemoteConnection {
    int descriptor;
    bool acknowledges;
    size_t limit; // 0 for none
    Text input;
} RemoteConnection;

typedef enum ReceiveResult { RECEIVED_NOTHING, RECEIVED_PACKET, RECEIVED_INTERRUPT, RECEIVED_CLOSED } ReceiveResult;

// Replaces the text of `packet`. With `waits`, it never gives RECEIVED_NOTHING.
ReceiveResult remote_receive(RemoteConnection *remote, Text *packet, bool waits);
// Likewise, from `input` alone.
ReceiveResult remote_take(RemoteConnection *remote, Text *packet);

// A connection that has closed shows it at the next receive.
void remote_send(RemoteConnection *remote, const char *packet);
void remote_send_sized(RemoteConnection *remote, const char *packet, size_t size);
void remote_send_bytes(RemoteConnection *remote, const void *bytes, size_t size); // with no frame around them
void remote_close(RemoteConnection *remote);

// These two give a descriptor, or -1.
int remote_listen(const char *folder, const char *name);
int remote_connect(const char *folder, const char *name);

void packet_put_hex(Text *packet, const void *bytes, size_t size);

// Each of these moves *at past what it reads, and gives false if that is not there.
bool packet_take_number(const char **at, uint64_t *number);
bool packet_take_range(const char **at, uint64_t *first, uint64_t *second); // two numbers with a comma between
bool packet_take_point(const char **at, uint64_t *kind, uint64_t *address, uint64_t *size);
void packet_take_hex(const char **at, Text *bytes); // as many bytes as there are
