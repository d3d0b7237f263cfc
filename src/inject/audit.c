#include "inject/audit.h"

#include "inject/environment.h"
#include "inject/unknown_calls.h"
#include "inject/variables.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#define EXPORTED __attribute__((visibility("default")))

static const char *libraries, *runtime;

// Cleared once the libraries that the program links have been loaded.
static struct { char **argv, **environment; } starting;

static bool connect_to(long channel, bool is_abstract) {
    struct sockaddr_un address = {AF_UNIX};
    const char *name = variable_kept(CHANNEL_VARIABLE);
    return string_join(address.sun_path + is_abstract, sizeof address.sun_path - 1, (const char *[]){name, NULL}) &&
           !SYSTEM_CALL(SYS_connect, channel, (long)&address,
                        offsetof(struct sockaddr_un, sun_path) + 1 + string_length(name));
}

bool tell_launcher_all(Request request, const uint64_t *numbers, size_t number_count, const char *const *words) {
    MessageHeader header = {request, number_count * sizeof *numbers};
    uint64_t sizes[MAX_WORDS_TOLD];
    struct iovec parts[2 + 2 * MAX_WORDS_TOLD] = {{&header, sizeof header}, {(void *)numbers, header.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    for (size_t i = 0; i < MAX_WORDS_TOLD && words[i]; i++) {
        sizes[i] = string_length(words[i]) + 1;
        parts[message.msg_iovlen++] = (struct iovec){&sizes[i], sizeof sizes[i]};
        parts[message.msg_iovlen++] = (struct iovec){(void *)words[i], sizes[i]};
        header.size += sizeof sizes[i] + sizes[i];
    }
    long channel = SYSTEM_CALL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC);
    if (channel < 0) return false;
    MessageHeader reply = {0};
    if ((connect_to(channel, true) || connect_to(channel, false)) &&
        SYSTEM_CALL(SYS_sendmsg, channel, (long)&message, MSG_NOSIGNAL) == (long)(sizeof header + header.size))
        while (SYSTEM_CALL(SYS_read, channel, (long)&reply, sizeof reply) == -EINTR) continue;
    SYSTEM_CALL(SYS_close, channel);
    return reply.size;
}

void tell_launcher(Request request, const char *words) {
    tell_launcher_all(request, NULL, 0, (const char *[]){words, NULL});
}

__attribute__((constructor)) static void read_environment(UNUSED int argc, char **argv, char **environment) {
    starting.argv = argv;
    starting.environment = environment;
    variables_keep(environment);
    libraries = variable_kept(LIBRARIES_VARIABLE);
    runtime = variable_kept(RUNTIME_VARIABLE);
    if (parse_number(environment_value(environment, LAUNCHER_VARIABLE)) == (unsigned long)SYSTEM_CALL(SYS_getppid, 0))
        tell_launcher(REQUEST_ENTERED, NULL);
}

static bool is_ours(const struct link_map *object) {
    const char *rest = after_prefix(object->l_name, libraries);
    return rest && *rest == '/';
}

EXPORTED unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    if (!*libraries) return (char *)name;
    if (is_wrapped_library(name)) return (char *)redirect_wrapped_library(libraries, name);
    if (flag != LA_SER_ORIG) return (char *)name;
    // By giving a path, one of our libraries can load the real one that it stands in front of.
    if (base_name(name) != name && is_ours((const struct link_map *)*cookie)) return (char *)name;
    const char *ours = redirect_library(libraries, name);
    return (char *)(ours ? ours : name);
}

EXPORTED unsigned la_objopen(struct link_map *object, UNUSED Lmid_t namespace, UNUSED uintptr_t *cookie) {
    if (is_ours(object)) {
        variables_share(object);
        return 0;
    }
    if (is_wrapped_library(object->l_name)) return 0; // the loader gives ours the path that it was looking at
    follow_children(object);
    if (starting.argv && *object->l_name) make_room_for_tls(object, starting.argv, starting.environment);
    if (*runtime) take_over_runtime(object, runtime);
    if (*runtime) hook_compilers(object, runtime);
    if (*runtime) hook_profilers(object, runtime);
    if (*libraries) hook_frameworks(object, libraries, runtime);
    if (*runtime) catch_unknown_calls(object, runtime);
    return 0;
}

EXPORTED void la_activity(UNUSED uintptr_t *cookie, unsigned activity) {
    if (activity == LA_ACT_CONSISTENT) starting.argv = NULL;
}

// The host checks watch the heap, so they are loaded before main even where no constructor has called CUDA.
EXPORTED void la_preinit(UNUSED uintptr_t *cookie) { bind_runtime(); }
