#include "launcher/cli/code_summary.h"

#include <string.h>

enum { MAX_MODULES_LISTED = 50, MAX_KERNELS_LISTED = 200 };

bool code_summary_is_due(const DeviceCode *code) {
    return code->modules.count > MAX_MODULES_LISTED || code->kernels.count > MAX_KERNELS_LISTED;
}

typedef struct TargetCount {
    const ImageEntry *entry;
    const FoundModule *latest;
    size_t modules;
} TargetCount;

static uint64_t order_of(const ImageEntry *entry) {
    return (uint64_t)entry->kind << 48 | (uint64_t)entry->architecture << 8 | (uint8_t)entry->variant;
}

static int compare_targets(const void *a, const void *b) {
    uint64_t x = order_of(((const TargetCount *)a)->entry), y = order_of(((const TargetCount *)b)->entry);
    return (x > y) - (x < y);
}

static void print_targets(Text *out, const DeviceCode *code) {
    static const char *const kinds[] = {[IMAGE_ENTRY_PTX] = "PTX",
                                        [IMAGE_ENTRY_MACHINE_CODE] = "machine code",
                                        [IMAGE_ENTRY_OTHER] = "intermediate code"};
    ARRAY(TargetCount) targets = {0};
    size_t with_lines = 0;
    ARRAY_EACH (module, &code->modules) {
        with_lines += module->has_lines;
        ARRAY_EACH (entry, &module->image.entries) {
            TargetCount *known = ARRAY_FIND(&targets, &(TargetCount){entry}, compare_targets);
            if (known) {
                *known = (TargetCount){entry, module, known->modules + (known->latest != module)};
            } else {
                out->failed |= !ARRAY_PUSH(&targets, (TargetCount){entry, module, 1});
                ARRAY_SORT(&targets, compare_targets);
            }
        }
    }
    text_printf(out, "\n%-34s %9s\n", "what they hold", "modules");
    ARRAY_EACH (target, &targets) {
        Text name = {0};
        text_printf(&name, "%s for ", kinds[target->entry->kind]);
        describe_target(&name, target->entry);
        text_printf(out, "%-34s %9zu\n", text_string(&name), target->modules);
        text_free(&name);
    }
    text_printf(out, "%-34s %9zu\n", "line information", with_lines);
    ARRAY_FREE(&targets);
}

typedef struct KernelCounts {
    size_t card, virtual_device;
} KernelCounts;

static KernelCounts count_kernels(const DeviceCode *code, size_t profile) {
    KernelCounts counts = {0};
    size_t cursor = 0;
    for (const KernelTotal *total; (total = map_next(&code->kernels, &cursor));) {
        counts.card += total->runs_on.card >> profile & 1;
        counts.virtual_device += total->runs_on.virtual_device >> profile & 1;
    }
    return counts;
}

// Neighbouring profiles with the same counts share a row.
static void print_profiles(Text *out, const DeviceCode *code) {
    Text name = {0};
    text_printf(&name, "of %zu kernel%s, these run", code->kernels.count, plural(code->kernels.count));
    text_printf(out, "\n%-34s %9s  %s\n", text_string(&name), "on a card", "on the virtual device");
    const Profile *profiles;
    for (size_t first = 0, last, count = profile_list(&profiles); first < count; first = last + 1) {
        KernelCounts counts = count_kernels(code, first);
        for (last = first; last + 1 < count; last++) {
            KernelCounts next = count_kernels(code, last + 1);
            if (memcmp(&next, &counts, sizeof counts) != 0) break;
        }
        name.length = 0;
        text_printf(&name, "%s%s%s", profiles[first].name, last > first ? " to " : "",
                    last > first ? profiles[last].name : "");
        text_printf(out, "%-34s %9zu  %21zu\n", text_string(&name), counts.card, counts.virtual_device);
    }
    text_free(&name);
}

void code_summary_print(Text *out, const DeviceCode *code) {
    print_targets(out, code);
    print_profiles(out, code);
    text_printf(out, "\n--json FILE lists each module and kernel\n");
}
