// How settings and findings are laid out as fields. Both ends of the channel use these.
#pragma once

#include "finding/channel.h"
#include "finding/finding.h"
#include "finding/settings.h"

const Text *channel_settings(void); // the launcher's reply, or NULL

// Reports our own failure with no lock and no allocation, over a connection of its own. Tells if it was delivered.
bool channel_report_failure(const char *words);

Settings settings_default(void);
void settings_put(Text *fields, const Settings *from);

// A finding's fields are: kind, severity, count, message, details, hint; its extent; the number of locations; and for
// each its role, its label, its host stack as a string (NULL for device code), and its device frames after their
// number.
void extent_take(FieldReader *reader, FindingExtent *extent);
void source_point_put(Text *fields, const SourcePoint *point);
SourcePoint source_point_take(FieldReader *reader);
