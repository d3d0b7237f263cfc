#include "check/uninit/namesakes.h"

#include "base/array.h"
#include "base/map.h"
#include "check/uninit/defined.h"
#include "finding/settings.h"

#include <pthread.h>
#include <string.h>

typedef struct UnsetCopy {
    Allocation *variable;
    uint64_t serial;
} UnsetCopy;

// The variables of one name and size on one device. Modules may be loaded before or after one is set.
typedef struct Namesakes {
    ARRAY(UnsetCopy) copies; // until one is set
    const Allocation *set;
    uint64_t set_serial;
    const char *call;
    HostStack stack;
} Namesakes;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map by_key;

static uint64_t key_of(const Allocation *variable) {
    return hash_string(hash_mix(hash_mix(variable->size, variable->kind), variable->device), variable->name);
}

static bool is_live(const Allocation *variable, uint64_t serial) {
    return variable && variable->serial == serial && !variable->freed;
}

static bool is_zero(const Allocation *variable) {
    return !variable->data[0] && memcmp(variable->data, variable->data + 1, variable->size - 1) == 0;
}

void namesakes_add(Allocation *variable) {
    if (!check_enabled(CHECK_UNINIT) || allocation_on_host(variable)) return;
    pthread_mutex_lock(&lock);
    Namesakes *group = map_get(&by_key, key_of(variable));
    if (!group && (group = calloc(1, sizeof *group)) && !map_put(&by_key, key_of(variable), group)) {
        free(group);
        group = NULL;
    }
    for (size_t i = group ? group->copies.count : 0; i--;)
        if (!is_live(group->copies.items[i].variable, group->copies.items[i].serial))
            group->copies.items[i] = group->copies.items[--group->copies.count];
    if (group && is_live(group->set, group->set_serial))
        defined_begin(variable);
    else if (!group || !ARRAY_PUSH(&group->copies, ((UnsetCopy){variable, variable->serial})))
        finding_unchecked("variables that are set in another module: out of memory");
    pthread_mutex_unlock(&lock);
}

// Setting a copy to zeros leaves it like the others, but is on purpose.
void namesakes_note_copy(const Allocation *allocation, const Work *work) {
    if (allocation->kind != ALLOCATION_VARIABLE && allocation->kind != ALLOCATION_CONSTANT) return;
    pthread_mutex_lock(&lock);
    Namesakes *group = map_get(&by_key, key_of(allocation));
    bool is_first = group && !is_live(group->set, group->set_serial) && !is_zero(allocation);
    for (size_t i = group ? group->copies.count : 0; i--;) {
        UnsetCopy copy = group->copies.items[i];
        if (!is_first && copy.variable != allocation) continue;
        if (copy.variable != allocation && is_live(copy.variable, copy.serial) && is_zero(copy.variable))
            defined_begin(copy.variable);
        group->copies.items[i] = group->copies.items[--group->copies.count];
    }
    if (is_first) {
        ARRAY_FREE(&group->copies);
        *group = (Namesakes){.set = allocation, allocation->serial, work->call, work->stack};
    }
    pthread_mutex_unlock(&lock);
}

void namesakes_report(const Origin *origin) {
    const Allocation *variable = origin->object.allocation;
    uint64_t key = key_of(variable);
    pthread_mutex_lock(&lock);
    const Namesakes *found = map_get(&by_key, key);
    Namesakes group = found ? *found : (Namesakes){0};
    pthread_mutex_unlock(&lock);
    // A copy of which any part has been set is known to its program.
    if (!group.set || !is_zero(variable) || finding_repeat(KIND_UNINITIALIZED_READ, key, 1)) return;
    Finding finding = {KIND_UNINITIALIZED_READ, SEVERITY_WARNING, key};
    text_printf(&finding.message, "a kernel reads '%s', which was set only in another module", variable->name);
    text_printf(&finding.details, "this module has its own %s of that name, which is still zero, in ",
                allocation_kind_name(variable->kind));
    describe_launch(&finding.details, &origin->shape);
    text_printf(&finding.details, "\n");
    text_printf(&finding.hint,
                "set it from the file that has the kernel, or declare it extern and build with -rdc=true");
    finding_at_site(&finding, ROLE_ACCESS, origin->site, "%s", "");
    finding_at_host(&finding, ROLE_CALL, group.stack, "%s sets the other one", group.call);
    finding_at_host(&finding, ROLE_LAUNCH, origin->shape.stack, "launched here");
    finding_send(&finding);
}
