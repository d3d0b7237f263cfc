// Holds back one thread's findings, for a run that may turn out not to count.
#pragma once

#include "base/array.h"
#include "finding/finding.h"

typedef ARRAY(Finding) FindingList;

// Until it is called with NULL, what the calling thread sends goes into the list, once for each key. The launcher hears
// nothing else from that thread either, but for our own failures. Strings that findings borrow must outlast the list.
void finding_divert(FindingList *list);
bool finding_is_diverted(void);
void finding_list_free(FindingList *list);

// It rises whenever the process sends a finding or repeats one.
uint64_t finding_total(void);
