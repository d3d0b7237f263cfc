#include "model/visible_devices.h"

#include "base/scan.h"
#include "finding/settings.h"
#include "model/profile.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UUID_PREFIX "GPU-"
enum { NO_SLOT = -1 };

static bool is_chosen, is_listed;
static CUresult outcome;
static int slots[DEVICE_COUNT_LIMIT], count;

static int slot_count(void) { return (int)min_u64(max_u64(settings()->device_count, 1), DEVICE_COUNT_LIMIT); }

// Its first group of digits tells it from the others, since that is often all that people write.
CUuuid device_slot_uuid(int slot) {
    const Profile *profile = profile_find(settings()->device);
    CUuuid uuid = {"warpcheck"};
    uuid.bytes[3] = (char)(uuid.bytes[3] + slot);
    uuid.bytes[14] = (char)(profile ? profile->architecture : 0);
    uuid.bytes[15] = (char)slot;
    return uuid;
}

static bool uuid_starts_with(CUuuid uuid, const char *text) {
    char digits[2 * sizeof uuid.bytes + 1];
    for (size_t i = 0; i < sizeof uuid.bytes; i++) snprintf(digits + 2 * i, 3, "%02x", (uint8_t)uuid.bytes[i]);
    const char *digit = digits;
    for (; *digit && *text && *text != ','; text++)
        if (*text != '-' && tolower((unsigned char)*text) != *digit++) return false;
    return digit != digits;
}

static int slot_by_uuid(const char *entry) {
    int found = NO_SLOT;
    for (int slot = 0; slot < slot_count(); slot++) {
        if (!uuid_starts_with(device_slot_uuid(slot), entry + strlen(UUID_PREFIX))) continue;
        if (found != NO_SLOT) return NO_SLOT;
        found = slot;
    }
    return found;
}

// NVIDIA's driver ignores what follows the number.
static int slot_by_number(const char *entry) {
    char *end;
    long slot = strtol(entry, &end, 10);
    return end != entry && slot >= 0 && slot < slot_count() ? (int)slot : NO_SLOT;
}

static bool is_uuid(const char *entry) { return starts_with(entry, UUID_PREFIX); }

// The list ends at the first entry that names no device, or does not name it in the same way as the first.
static CUresult read_list(const char *list) {
    for (const char *entry = list; is_uuid(entry) == is_uuid(list); entry++) {
        int slot = is_uuid(entry) ? slot_by_uuid(entry) : slot_by_number(entry);
        if (slot == NO_SLOT) break;
        for (int i = 0; i < count; i++)
            if (slots[i] == slot) return CUDA_ERROR_INVALID_DEVICE;
        slots[count++] = slot;
        if (!(entry = strchr(entry, ','))) break;
    }
    return count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult visible_devices_choose(void) {
    if (is_chosen) return outcome;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    is_chosen = true;
    is_listed = list;
    return outcome = list ? read_list(list) : CUDA_SUCCESS;
}

int visible_device_count(void) { return is_listed ? count : slot_count(); }
int device_slot(int ordinal) { return ordinal >= 0 && ordinal < count ? slots[ordinal] : ordinal; }

long pci_bus_in(const char *address) {
    const char *first = strchr(address, ':');
    return first ? strtol(first == strrchr(address, ':') ? address : first + 1, NULL, 16) : -1;
}
