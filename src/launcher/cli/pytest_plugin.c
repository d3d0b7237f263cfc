#include "launcher/cli/pytest_plugin.h"

#include <fnmatch.h>

bool command_takes_pytest_plugin(char *const *command) {
    for (; *command; command++) {
        // With these, Python ignores PYTHONPATH, and pytest would stop at a plugin that it cannot import.
        if (!fnmatch("?(* )-*([bBdOsSuqP])[IE]*", *command, FNM_EXTMATCH)) return false;
        if (!fnmatch("?(*[ /]|-m)py?(.)test?(-3)?([ ;]*)", *command, FNM_EXTMATCH)) return true;
    }
    return false;
}
