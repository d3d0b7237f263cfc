// Puts a deadlock into words.
#pragma once

#include "engine/state/state.h"

// Words the finding for the threads of a chain of clusters.
void deadlock_describe(const Launch *launch, const Cluster *clusters, Finding *finding);
// Sends that, and fails the launch.
void deadlock_report(Launch *launch, Cluster *clusters);
