// Instructions that steer launches: griddepcontrol and clusterlaunchcontrol.
#pragma once

#include "engine/lower/operands.h"

Lowering lower_grid_dependency, lower_cluster_launch_control;
