// Which of the virtual devices a program sees, and in what order, as CUDA_VISIBLE_DEVICES says.
#pragma once

#include "base/base.h"

#include <cuda.h>

// Reads the variable, on the first call only. It fails if that leaves no device, or names one twice.
CUresult visible_devices_choose(void);

int visible_device_count(void);

// A device's place among all that --device-count makes, which decides its UUID and PCI address.
int device_slot(int ordinal);
CUuuid device_slot_uuid(int slot);

// The bus in a PCI address such as "0000:01:00.0" or "01:00.0"; -1 if the text is none.
long pci_bus_in(const char *address);
