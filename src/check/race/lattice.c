#include "check/race/lattice.h"

JournalPosition lattice_position(const Lattice *lattice, uint32_t index) {
    JournalPosition position = lattice->start;
    for (unsigned axis = 0; index; axis++) {
        ASSERT(axis < LATTICE_AXES);
        uint32_t count = __atomic_load_n(&lattice->counts[axis], __ATOMIC_RELAXED);
        uint32_t steps = count ? index % count : index;
        index = count ? index / count : 0;
        position.origin += steps * lattice->steps[axis].origin;
        position.warp += steps * lattice->steps[axis].warp;
    }
    return position;
}

void track_aim(JournalTrack *track) {
    const Lattice *lattice = track->lattice;
    uint32_t total = lattice->total, count = lattice->counts[0];
    track->next = lattice_position(lattice, total);
    track->step = lattice->steps[0];
    track->left = min_u64(count ? count - total % count : UINT32_MAX, UINT32_MAX - total);
}

bool track_add_axis(JournalTrack *track, JournalPosition position) {
    Lattice *lattice = track->lattice;
    uint32_t inner = 1, total = lattice->total;
    for (unsigned axis = 0; axis + 1 < lattice->axes; axis++) inner *= lattice->counts[axis];
    // One that began in the middle of a block had better start again.
    bool is_out_of_step = position.warp % WARP_SIZE < lattice->start.warp % WARP_SIZE;
    if (lattice->axes == LATTICE_AXES || total % inner || total == UINT32_MAX || is_out_of_step) return false;
    lattice->steps[lattice->axes] =
        (JournalPosition){position.origin - lattice->start.origin, position.warp - lattice->start.warp};
    if (lattice->axes) __atomic_store_n(&lattice->counts[lattice->axes - 1], total / inner, __ATOMIC_RELAXED);
    lattice->axes++;
    __atomic_store_n(&lattice->total, total + 1, __ATOMIC_RELEASE);
    track_aim(track);
    return true;
}
