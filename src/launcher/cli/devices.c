// `warpcheck devices`: the table of profiles.
#include "launcher/cli/commands.h"

#include "model/profile.h"

#include <inttypes.h>

static void list_features(Text *out) {
    text_printf(out, "\nFeatures, by the first architecture that has them:");
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++) {
        if (feature && feature_architecture(feature) == feature_architecture(feature - 1))
            text_printf(out, "; %s", feature_name(feature));
        else
            text_printf(out, "\n  sm_%-4u %s", feature_architecture(feature), feature_name(feature));
    }
    text_printf(out, "\n");
}

int devices_command(const Options *options) {
    const Profile *profiles;
    size_t count = profile_list(&profiles);
    const Profile *usual = profile_find(options->settings.device);
    Text out = {0};
    text_printf(&out, "%-8s %-25s %9s %4s %8s %15s %11s\n", "name", "card", "memory", "SMs", "threads",
                "shared (opt-in)", "grid x");
    for (const Profile *profile = profiles; profile < profiles + count; profile++)
        text_printf(&out, "%-8s %-25s %6" PRIu64 " MB %4u %8u %6u (%3u) KB %11u%s\n", profile->name, profile->card,
                    profile->memory >> 20, profile->multiprocessors, profile->threads_per_block,
                    profile->shared_per_block >> 10, profile->shared_per_block_opt_in >> 10, profile->grid_limit.x,
                    profile == usual ? "  default" : "");
    text_printf(&out, "%-8s %s\n", "gpu", "the real one in this machine");
    text_printf(&out,
                "\nThreads and shared memory are limits for one block. Choose a device with --device NAME.\n"
                "The name of any card, such as --device \"RTX 3060\", stands for the profile of its architecture.\n");
    list_features(&out);
    return print_output(&out);
}
