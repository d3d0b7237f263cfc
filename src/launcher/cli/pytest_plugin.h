// Whether to have pytest load our plugin, which needs no install.
#pragma once

#include "base/base.h"

#define PYTEST_PLUGIN "pytest_warpcheck"
#define PYTEST_PLUGIN_FOLDER "python" // among our libraries

// It goes by variables, which a command that only mentions pytest ignores.
bool command_takes_pytest_plugin(char *const *command);
