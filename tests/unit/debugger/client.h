// Plays gdb to the real stub, while another thread runs one block of a small kernel.
#pragma once

#include "../engine/kernels.h"
#include "debugger/breakpoints.h"
#include "debugger/modules.h"
#include "debugger/packet.h"
#include "debugger/symbols/folder.h"
#include "finding/settings.h"
#include "host/x86_64/traced.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

static const char kernel_text[] = ".version 8.0 .target sm_90 .address_size 64\n"
                                  ".global .u32 out[64];\n"
                                  ".entry triple() {\n"
                                  ".reg .b32 %t, %v; .reg .b64 %a;\n"
                                  "mov.u32 %t, %tid.x;\n"
                                  "mul.lo.u32 %v, %t, 3;\n"
                                  "bar.sync 0;\n"
                                  "mov.u64 %a, out;\n"
                                  "mad.wide.u32 %a, %t, 4, %a;\n"
                                  "st.global.u32 [%a], %v;\n"
                                  "ld.global.u32 %v, [%a];\n"
                                  "ret;\n"
                                  "}\n";
enum { AT_MULTIPLY = 1, AT_BARRIER, AT_STORE = 5, AT_LOAD, AT_RETURN };
enum { REGISTER_T, REGISTER_V };
enum { THREADS = 64, TIMEOUT_MILLISECONDS = 60000 };

#define STEPPED "T05"
#define AT_BREAKPOINT STEPPED "swbreak:;"
#define ENDED "the launch has ended"

static struct {
    char folder[32];
    int listener, launch_ended;
    RemoteConnection stub;
    Text reply, decoded;
    Loaded loaded;
    pthread_t launcher;
    bool is_running;
    uint64_t code, out;
} client = {"/tmp/warpcheck-stub-XXXXXX", .stub = {-1}};

// The stub attaches itself from a constructor, which naming this function links in.
void debugger_attach(void);
__attribute__((used)) static __typeof__(debugger_attach) *const links_stub = debugger_attach;

__attribute__((constructor(101))) static void open_folder(void) {
    settings()->debug_folder = mkdtemp(client.folder);
    client.listener = remote_listen(client.folder, STUB_SOCKET);
    client.launch_ended = eventfd(0, 0);
}

static inline void remove_file(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", client.folder, name);
    unlink(path);
}

static inline int close_folder(UNUSED void **state) {
    modules_update(&(LaunchView){0});
    remove_file(STUB_SOCKET);
    remove_file(LAUNCHED_FILE);
    return rmdir(client.folder);
}

static inline const char *await_reply(void) {
    struct pollfd ready[] = {{client.stub.descriptor, POLLIN}, {client.launch_ended, POLLIN}};
    assert_true(poll(ready, COUNT_OF(ready), TIMEOUT_MILLISECONDS) > 0);
    if (ready[0].revents) {
        assert_int_equal(remote_receive(&client.stub, &client.reply, true), RECEIVED_PACKET);
        // The stub's thread differs from launch to launch.
        char *thread = strstr(text_string(&client.reply), "thread:");
        if (thread) memmove(thread, strchr(thread, ';') + 1, strlen(strchr(thread, ';')));
        return text_string(&client.reply);
    }
    eventfd_read(client.launch_ended, &(eventfd_t){0});
    pthread_join(client.launcher, NULL);
    client.is_running = false;
    return ENDED;
}

__attribute__((format(printf, 1, 2))) static inline const char *ask(const char *format, ...) {
    char packet[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(packet, sizeof packet, format, arguments);
    va_end(arguments);
    remote_send(&client.stub, packet);
    return await_reply();
}

static inline const char *decode(const char *hex) {
    text_free(&client.decoded);
    packet_take_hex(&hex, &client.decoded);
    assert_string_equal(hex, "");
    return text_string(&client.decoded);
}

#define QUERY(...) decode(ask("qCuda:" __VA_ARGS__) + strlen("="))

static inline uint64_t code_address(unsigned instruction) {
    return client.code + (uint64_t)instruction * INSTRUCTION_BYTES;
}

static inline uint64_t register_address(unsigned index) {
    return frame_address(0) + FRAME_REGISTERS + (uint64_t)index * REGISTER_BYTES;
}

static inline uint32_t read_word(uint64_t address) {
    uint32_t word;
    const char *bytes = decode(ask("m%lx,4", address));
    assert_int_equal(client.decoded.length, sizeof word);
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline uint32_t focus(void) { return read_word(BUILTINS_ADDRESS); }

static inline uint64_t program_counter(void) {
    uint64_t address;
    memcpy(&address, decode(ask("g")) + DWARF_PC * sizeof address, sizeof address);
    return address;
}

// As the script does for a user's breakpoint. `hits` counts the stops that gdb has shown to the user.
static inline void set_condition(unsigned instruction, const char *bytecode, unsigned hits) {
    Text line = {0};
    text_printf(&line, "%x %x 0 0 0 %lx %s ", hits, hits, code_address(instruction), bytecode);
    assert_true(folder_write(USER_FILE, "we", line.bytes, line.length));
    text_free(&line);
}

// All the points that are set, as in Z packets and each with a semicolon.
__attribute__((format(printf, 1, 2))) static inline void set_points(const char *format, ...) {
    Text update = {0};
    text_printf(&update, "%c0;", UPDATE_MARK);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&update, format, arguments);
    va_end(arguments);
    remote_send(&client.stub, text_string(&update));
    text_free(&update);
}

#define ALWAYS "220127"

static inline const char *run_to(unsigned instruction, const char *condition) {
    set_condition(instruction, condition, 0);
    set_points("0,%lx,1;", code_address(instruction));
    return ask("vCont;c");
}

static inline void *launch(UNUSED void *argument) {
    run_kernel(client.loaded, client.loaded.module->functions[0], THREADS, "",
               TIMEOUT_MILLISECONDS * UINT64_C(1000000));
    eventfd_write(client.launch_ended, 1);
    return NULL;
}

// Leaves the launch stopped before its first instruction, where the stub announces the new module.
static inline int start_launch(UNUSED void **state) {
    client.loaded = load_text(kernel_text, strlen(kernel_text));
    assert_non_null(client.loaded.program);
    client.out = inspect_global_address(client.loaded.program, client.loaded.module->variables[0]);
    client.is_running = !pthread_create(&client.launcher, NULL, launch, NULL);
    if (client.stub.descriptor < 0) {
        assert_int_equal(poll(&(struct pollfd){client.listener, POLLIN}, 1, TIMEOUT_MILLISECONDS), 1);
        client.stub.descriptor = accept(client.listener, NULL, NULL);
        set_points("%s", "");
    }
    assert_string_equal(await_reply(), AT_BREAKPOINT);
    client.code = module_of(client.loaded.module->functions[0])->start;
    char name[32];
    snprintf(name, sizeof name, "%lx.ptx", client.code);
    remove_file(name); // so the module is new at the next launch too
    snprintf(name, sizeof name, "%lx" SYMBOLS_SUFFIX, client.code);
    remove_file(name);
    return 0;
}

static inline int end_launch(UNUSED void **state) {
    for (unsigned stops = 0; client.is_running && stops < 2 * THREADS; stops++) {
        breakpoints_clear();
        remove_file(USER_FILE);
        ask("c");
    }
    breakpoints_clear();
    remove_file(USER_FILE);
    unload(client.loaded);
    return client.is_running;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_launch, end_launch)
