#include "check/race/phase.h"

#include "check/sync.h"
#include "check/thread_set.h"

#include <inttypes.h>

static const struct {
    const char *deed, *hint, *other;
    Severity severity;
} words[] = {
    [PHASE_EARLY_ARRIVAL] = {"an arrival at",
                             "give mbarrier.init the number of arrivals in one phase, counting each thread that "
                             "arrives, and wait for a phase to end before arriving in the next",
                             "its count is set here", SEVERITY_WARNING},
    [PHASE_EARLY_BYTES] = {"a copy that signals",
                           "expect_tx must give the bytes of all the copies in a phase; if this copy is meant for the "
                           "next phase, first wait until its stage has been consumed",
                           "the bytes are expected here", SEVERITY_ERROR},
    [PHASE_EARLY_WAIT] = {"a wait at", PARITY_HINT, "the earlier phase's bytes are expected here", SEVERITY_ERROR},
};

void describe_mbarrier(Text *text, const SharedVariable *variables, size_t count, uint32_t offset) {
    for (const SharedVariable *variable = variables; variable < variables + count; variable++) {
        uint32_t within = offset - variable->offset;
        if (within >= variable->size || !variable->name) continue;
        if (variable->size == sizeof(uint64_t))
            text_printf(text, "mbarrier '%s'", variable->name);
        else
            text_printf(text, "the mbarrier at offset %u of '%s'", within, variable->name);
        return;
    }
    text_printf(text, "an mbarrier");
}

void race_suspect_phase(RaceBlock *block, const PhaseRace *race) {
    RaceLaunch *launch = block->launch;
    if (launch->is_speculating) {
        block->has_aborted = true;
        return;
    }
    pthread_mutex_lock(&launch->lock);
    bool is_worse = !launch->suspicion || launch->suspicion->mistake < race->mistake;
    if (!launch->suspicion) launch->suspicion = malloc(sizeof *race);
    if (is_worse && launch->suspicion) *launch->suspicion = *race;
    pthread_mutex_unlock(&launch->lock);
}

static bool take_suspicion(RaceLaunch *launch, PhaseRace *taken) {
    pthread_mutex_lock(&launch->lock);
    PhaseRace *suspicion = launch->suspicion;
    launch->suspicion = NULL;
    pthread_mutex_unlock(&launch->lock);
    if (!suspicion) return false;
    *taken = *suspicion;
    free(suspicion);
    return true;
}

void race_forget_suspicion(RaceLaunch *launch) { take_suspicion(launch, &(PhaseRace){0}); }

void race_note_idle_wait(RaceBlock *block, unsigned warp, Site site) { block->warps[warp].idle_wait = site; }

static void describe_mistake(Text *text, const RaceLaunchInfo *info, const PhaseRace *race) {
    uint64_t before = race->phase - 1;
    describe_thread(text, &(LaunchShape){info->kernel, info->config}, race->block, race->thread);
    static const char *const verbs[] = {
        [PHASE_EARLY_ARRIVAL] = "arrives in", [PHASE_EARLY_BYTES] = "sends bytes to", [PHASE_EARLY_WAIT] = "waits for"};
    text_printf(text, " %s phase %" PRIu64 " of ", verbs[race->mistake], race->phase);
    describe_mbarrier(text, info->shared, info->shared_count, race->offset);
    text_printf(text, ", and nothing tells it that phase %" PRIu64 " has ended\n", before);
    if (race->mistake == PHASE_EARLY_WAIT)
        text_printf(text, "until then a wait with parity %u returns at once\n", (unsigned)(race->phase & 1));
    else
        text_printf(text, "phase %" PRIu64 " expects %" PRIu64 " %s%s, and gets as many without this\n", before,
                    race->expected, race->mistake == PHASE_EARLY_BYTES ? "byte" : "arrival", plural(race->expected));
}

void phase_explain(Finding *finding, RaceLaunch *launch, Site idle_wait) {
    PhaseRace suspicion;
    const char *hint = PARITY_HINT;
    if (idle_wait) {
        text_printf(&finding->details,
                    "one of the two had passed a wait at an mbarrier at once, with no new phase ended\n");
        finding_at_site(finding, ROLE_ORIGIN, idle_wait, "this wait did not wait");
    } else if (take_suspicion(launch, &suspicion)) {
        describe_mistake(&finding->details, &launch->info, &suspicion);
        finding_at_site(finding, ROLE_ORIGIN, suspicion.site, "%s the mbarrier", words[suspicion.mistake].deed);
        finding_at_site(finding, ROLE_ORIGIN, suspicion.other_site, "%s", words[suspicion.mistake].other);
        hint = words[suspicion.mistake].hint;
    } else {
        return;
    }
    text_free(&finding->hint);
    text_printf(&finding->hint, "%s", hint);
}

void phase_report(RaceLaunch *launch) {
    PhaseRace race;
    if (!launch->suspicion || !take_suspicion(launch, &race) || launch->has_error) return;
    const RaceLaunchInfo *info = &launch->info;
    Finding finding = {KIND_DATA_RACE, words[race.mistake].severity, hash_mix(site_line_key(race.site), race.mistake)};
    text_printf(&finding.message, "%s ", words[race.mistake].deed);
    describe_mbarrier(&finding.message, info->shared, info->shared_count, race.offset);
    text_printf(&finding.message, " races with the end of the phase before");
    text_printf(&finding.details, "in ");
    describe_launch(&finding.details, &(LaunchShape){info->kernel, info->config});
    text_printf(&finding.details, "\n");
    describe_mistake(&finding.details, info, &race);
    text_printf(&finding.hint, "%s", words[race.mistake].hint);
    finding_at_site(&finding, ROLE_ACCESS, race.site, "%s", "");
    finding_at_site(&finding, ROLE_OTHER_ACCESS, race.other_site, "%s", words[race.mistake].other);
    finding_at_host(&finding, ROLE_LAUNCH, info->work->stack, "launched here");
    finding_send(&finding);
}
