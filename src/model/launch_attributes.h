// Reads what cuLaunchKernelEx is given, for both devices.
#pragma once

#include "model/launch_config.h"
#include "model/toolkit.h"

// What the attributes say besides the configuration.
typedef struct LaunchOptions {
    CUevent programmatic_event, started_event; // the second is the launch-completion event
    unsigned cluster_mode, shared_mode;        // each a Portability
    bool is_programmatic;                      // it may overlap the kernel before it
} LaunchOptions;

// Changes only what the attribute names. Gives false for one that is unknown, is out of range, or makes a graph's node
// updatable from the device.
bool launch_attribute_read(const CUlaunchAttribute *attribute, LaunchConfig *config, LaunchOptions *options);

// Reads the sizes and all attributes. Gives the first attribute that was refused, or NULL.
const CUlaunchAttribute *launch_config_read(const CUlaunchConfig *from, LaunchConfig *config, LaunchOptions *options);

// The value of an attribute that holds a mode. Our headers may lack the member for it.
unsigned launch_attribute_mode(const CUlaunchAttribute *attribute);
