#include "model/launch_attributes.h"

#include <string.h>

unsigned launch_attribute_mode(const CUlaunchAttribute *attribute) {
    unsigned mode;
    memcpy(&mode, &attribute->value, sizeof mode);
    return mode;
}

bool launch_attribute_read(const CUlaunchAttribute *attribute, LaunchConfig *config, LaunchOptions *options) {
    const CUlaunchAttributeValue *value = &attribute->value;
    switch ((int)attribute->id) {
    case LAUNCH_ATTRIBUTE_CLUSTER_MODE:
        return (options->cluster_mode = launch_attribute_mode(attribute)) <= PORTABILITY_WAIVED;
    case LAUNCH_ATTRIBUTE_SHARED_MODE:
        return (options->shared_mode = launch_attribute_mode(attribute)) < SHARED_MODE_COUNT;
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: config->cooperative = value->cooperative; break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT: options->programmatic_event = value->programmaticEvent.event; break;
    case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
        options->started_event = value->launchCompletionEvent.event;
        break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        config->cluster = (Dim3){value->clusterDim.x, value->clusterDim.y, value->clusterDim.z};
        break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        options->is_programmatic = value->programmaticStreamSerializationAllowed;
        break;
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE: return !value->deviceUpdatableKernelNode.deviceUpdatable;
    default: return (unsigned)attribute->id < LAUNCH_ATTRIBUTE_COUNT;
    }
    return true;
}

const CUlaunchAttribute *launch_config_read(const CUlaunchConfig *from, LaunchConfig *config, LaunchOptions *options) {
    *config = (LaunchConfig){{from->gridDimX, from->gridDimY, from->gridDimZ},
                             {from->blockDimX, from->blockDimY, from->blockDimZ},
                             .dynamic_shared = from->sharedMemBytes};
    const CUlaunchAttribute *refused = NULL;
    for (unsigned i = 0; i < from->numAttrs; i++)
        if (!launch_attribute_read(&from->attrs[i], config, options) && !refused) refused = &from->attrs[i];
    return refused;
}
