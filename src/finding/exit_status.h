// The exit statuses of our programs; docs/reference/usage.md says when each is given.
#pragma once

enum {
    STATUS_INCOMPLETE = 98,
    STATUS_ERRORS = 99,
    STATUS_OUR_FAILURE = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};
