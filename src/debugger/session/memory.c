// One address space for gdb. Device memory comes from the stub while a kernel is stopped, and else from a borrowed
// thread; ptrace would see only the empty reservation.
#include "base/scan.h"
#include "debugger/machine.h"
#include "debugger/session/borrow.h"
#include "debugger/session/preview.h"
#include "debugger/session/session.h"
#include "debugger/session/traps.h"

#include <string.h>

static pid_t thread_to_borrow(void) {
    const TracedThread *thread = tracee_thread(session.selected);
    return thread && thread->is_stopped ? thread->id : 0;
}

static uint64_t ask_stub(LinkRequest *request) {
    static const char *const starts[] = {[LINK_READ] = "m", [LINK_WRITE] = "M", [LINK_UNWRITTEN] = "qUnwritten:"};
    Text packet = {0}, bytes = {0};
    text_printf(&packet, "%s%lx,%lx", starts[request->question], request->address, request->size);
    if (request->question == LINK_WRITE) {
        text_printf(&packet, ":");
        packet_put_hex(&packet, request->bytes, request->size);
    }
    const char *reply = kernels_ask(text_string(&packet));
    text_free(&packet);
    if (!strcmp(reply, HOST_MEMORY_REPLY)) return NOT_DEVICE_MEMORY;
    if (!strcmp(reply, ERROR_REPLY)) return 0;
    if (request->question == LINK_WRITE) return request->size;
    request->host_may_have_written = take_word(&reply, "?");
    packet_take_hex(&reply, &bytes);
    size_t size = min_u64(bytes.length, request->size);
    memcpy(request->bytes, text_string(&bytes), size);
    text_free(&bytes);
    return size;
}

static uint64_t ask_device(LinkRequest *request) {
    if (kernel_stop.thread) return ask_stub(request);
    if (is_machine_address(request->address)) return 0;
    return borrow_ask(thread_to_borrow(), request) ? request->answer : NOT_DEVICE_MEMORY;
}

static size_t read_unwritten(uint64_t address, uint8_t *flags, size_t size) {
    LinkRequest request = {LINK_UNWRITTEN, .address = address, min_u64(size, LINK_BYTES - address % LINK_BYTES)};
    uint64_t done = ask_device(&request);
    memset(flags, false, request.size);
    if (done <= request.size && !(request.host_may_have_written && host_has_touched(address)))
        memcpy(flags, request.bytes, done);
    return request.size;
}

static size_t read_unloaded(uint64_t address, void *bytes, size_t size) {
    LinkRequest request = {LINK_UNLOADED, .address = address, LINK_BYTES};
    if (is_machine_address(address) || !borrow_ask(thread_to_borrow(), &request) || !request.answer) return 0;
    request.bytes[LINK_BYTES - 1] = 0;
    return preview_read((const char *)request.bytes, request.answer - 1, bytes, size);
}

size_t memory_read(uint64_t address, void *bytes, size_t size) {
    if (address / UNWRITTEN_VIEW == 1) return read_unwritten(address - UNWRITTEN_VIEW, bytes, size);
    LinkRequest request = {LINK_READ, .address = address, min_u64(size, LINK_BYTES)};
    uint64_t done = ask_device(&request);
    if (done == NOT_DEVICE_MEMORY) return host_read(address, bytes, size);
    if (!done) return read_unloaded(address, bytes, size);
    memcpy(bytes, request.bytes, min_u64(done, request.size));
    return min_u64(done, request.size);
}

size_t memory_write(uint64_t address, const void *bytes, size_t size) {
    size_t done = 0;
    for (uint64_t piece = 1; done < size && piece; done += piece) {
        LinkRequest request = {LINK_WRITE, .address = address + done, min_u64(size - done, LINK_BYTES)};
        memcpy(request.bytes, (const uint8_t *)bytes + done, request.size);
        piece = ask_device(&request);
        if (piece == NOT_DEVICE_MEMORY) piece = host_write(address + done, (const uint8_t *)bytes + done, size - done);
    }
    return done;
}

// At the start of a run, gdb sets watchpoints on device memory that does not exist yet.
static bool is_device_memory(uint64_t address) {
    LinkRequest request = {LINK_READ, .address = address, 1};
    return ask_device(&request) != NOT_DEVICE_MEMORY || !host_read(address, request.bytes, 1);
}

// Gives false if those on the host's own memory do not fit.
static bool assign_debug_registers(void) {
    bool all_fit = true;
    watches_clear();
    for (int on_device = 0; on_device <= 1; on_device++) {
        ARRAY_EACH (point, &session.points) {
            if (point->kind >= Z_WRITE && point->is_on_device == on_device && !is_machine_address(point->address))
                all_fit &= watches_add(point->address, point->size, point->kind != Z_WRITE) || on_device;
        }
    }
    return all_fit;
}

static void forget_point(GdbPoint wanted) {
    ARRAY_EACH (point, &session.points)
        if (point->kind == wanted.kind && point->address == wanted.address && point->size == wanted.size)
            *point = session.points.items[--session.points.count];
}

bool points_change(const char *packet, bool inserts) {
    GdbPoint point = {0};
    if (!packet_take_point(&packet, &point.kind, &point.address, &point.size)) return false;
    if (point.kind <= Z_HARDWARE && !is_machine_address(point.address)) {
        if (!inserts) trap_remove(point.address, TRAP_OF_GDB);
        return !inserts || trap_insert(point.address, TRAP_OF_GDB);
    }
    forget_point(point);
    point.is_on_device = point.kind <= Z_HARDWARE || (inserts && is_device_memory(point.address));
    bool is_done = (!inserts || ARRAY_PUSH(&session.points, point)) && assign_debug_registers();
    if (!is_done) {
        forget_point(point);
        assign_debug_registers();
    }
    // A watchpoint is for the block or the thread that is in focus now.
    kernels_update();
    return is_done;
}
