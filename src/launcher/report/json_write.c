#include "launcher/report/json_fields.h"

#include "launcher/report/escape.h"

enum { LOCATIONS_LISTED = 4 };

json_t *json_of_text(const char *text) {
    if (!text) return NULL;
    Text valid = {0};
    append_utf8(&valid, text);
    json_t *string = valid.failed ? NULL : json_string(text_string(&valid));
    text_free(&valid);
    return string;
}

static int append_dumped(const char *bytes, size_t size, void *out) {
    text_append(out, bytes, size);
    return 0;
}

void json_append_to(Text *out, json_t *document) {
    out->failed |= !document || json_dump_callback(document, append_dumped, out, JSON_INDENT(2));
    text_printf(out, "\n");
    json_decref(document);
}

static json_t *unless_empty(const char *text) { return *text ? json_of_text(text) : NULL; }
static json_t *shape(Dim3 value) {
    return json_pack("[III]", (json_int_t)value.x, (json_int_t)value.y, (json_int_t)value.z);
}

static json_t *sentences(const char *const *items, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) array = pushed(array, json_of_text(items[i]));
    return array;
}

static json_t *location_json(const ReportLocation *location) {
    const ReportFrame *at = &location->at;
    return json_pack("{ss so* so* so* so* so* so*}", "role", role_names[location->role], "file", json_of_text(at->file),
                     "line", unless_zero(at->line), "column", unless_zero(at->column), "ptx_line",
                     unless_zero(at->ptx_line), "function", json_of_text(at->function), "label",
                     unless_empty(location->label));
}

static json_t *frame_json(const ReportFrame *frame) {
    return json_pack("{so* so* so* so* so* so* so* sb}", "file", json_of_text(frame->file), "line",
                     unless_zero(frame->line), "column", unless_zero(frame->column), "ptx_line",
                     unless_zero(frame->ptx_line), "function", json_of_text(frame->function), "object",
                     json_of_text(frame->object), "address", frame->object ? hexadecimal(frame->address) : NULL, "user",
                     frame->is_users);
}

static json_t *stack_json(const ReportLocation *location) {
    json_t *frames = json_array();
    for (size_t i = 0; i < location->frame_count; i++) frames = pushed(frames, frame_json(&location->frames[i]));
    return json_pack("{ss so* so* so}", "role", role_names[location->role], "label", unless_empty(location->label),
                     "source", json_of_text(location->source), "frames", frames);
}

static json_t *threads_json(const FindingExtent *extent) {
    if (!extent->block.x) return NULL;
    return json_pack("{so* so so so so so so}", "kernel", json_of_text(extent->kernel), "grid", shape(extent->grid),
                     "block", shape(extent->block), "first_block", shape(extent->first_block), "first_thread",
                     shape(extent->first_thread), "block_map", hexadecimal(extent->block_map), "thread_map",
                     hexadecimal(extent->thread_map));
}

static json_t *object_json(const FindingExtent *extent) {
    if (!extent->object_size) return NULL;
    return json_pack("{so* sI sI sI}", "name", json_of_text(extent->object), "size", (json_int_t)extent->object_size,
                     "lowest_offset", (json_int_t)extent->lowest_offset, "highest_offset",
                     (json_int_t)extent->highest_offset);
}

static json_t *finding_json(const ReportFinding *finding) {
    json_t *locations = json_array(), *stacks = json_array();
    for (size_t i = 0; i < finding->location_count; i++) {
        if (i < LOCATIONS_LISTED) locations = pushed(locations, location_json(&finding->locations[i]));
        stacks = pushed(stacks, stack_json(&finding->locations[i]));
    }
    json_t *others =
        finding->other_message_count ? sentences(finding->other_messages, finding->other_message_count) : NULL;
    return json_pack("{ss ss sI so so* so* so* so* so so so* so* so}", "kind", kind_names[finding->kind], "severity",
                     severity_names[finding->severity], "count", (json_int_t)finding->count, "message",
                     json_of_text(finding->message), "details", unless_empty(finding->details), "hint",
                     unless_empty(finding->hint), "process", json_of_text(finding->process), "other_messages", others,
                     "fingerprint", hexadecimal(finding->fingerprint), "locations", locations, "threads",
                     threads_json(&finding->extent), "object", object_json(&finding->extent), "stacks", stacks);
}

static json_t *kernel_json(const KernelStats *kernel) {
    return json_pack("{so sI sI sI sI sI sI sI sI}", "name", json_of_text(kernel->name), "launches",
                     (json_int_t)kernel->launches, "nanoseconds", (json_int_t)kernel->nanoseconds, "warp_instructions",
                     (json_int_t)kernel->warp_instructions, "unfinished", (json_int_t)kernel->unfinished,
                     "compiled_instructions", (json_int_t)kernel->compiled_instructions, "decoded_instructions",
                     (json_int_t)kernel->decoded_instructions, "race_checked", (json_int_t)kernel->race_checked,
                     "judged_accesses", (json_int_t)kernel->judged_accesses);
}

static json_t *quirk_json(const QuirkUse *use) {
    return json_pack("{so sI so}", "name", json_of_text(use->name), "count", (json_int_t)use->count, "reason",
                     json_of_text(use->reason));
}

static json_t *launches_json(const LaunchCounts *counts) {
    return json_pack("{sI sI sI sI sI sI sI sI}", "total", (json_int_t)counts->total, "checked",
                     (json_int_t)counts->checked, "uncheckable", (json_int_t)counts->uncheckable, "unfinished",
                     (json_int_t)counts->unfinished, "lost", (json_int_t)counts->lost, "sampled",
                     (json_int_t)counts->sampled, "sampled_blocks", (json_int_t)counts->sampled_blocks,
                     "blocks_of_sampled", (json_int_t)counts->blocks_of_sampled);
}

void report_write_json(Report *report, Text *out) {
    json_t *checks = json_array(), *findings = json_array(), *kernels = json_array(), *quirks = json_array();
    FOR_EACH_BIT (check, report->checks) checks = pushed(checks, json_string(check_names[check]));
    ARRAY_EACH (finding, &report->findings)
        if ((*finding)->state == FINDING_ACTIVE) findings = pushed(findings, finding_json(*finding));
    ARRAY_EACH (kernel, &report->kernels) kernels = pushed(kernels, kernel_json(*kernel));
    ARRAY_EACH (use, &report->quirks) quirks = pushed(quirks, quirk_json(use));
    json_t *document = json_pack(
        "{si sb ss ss so* si so* sb sb sb sb so* so so so so so sI so so so so}", "format", REPORT_FORMAT, "merged",
        report->is_merged, "version", WARPCHECK_VERSION, "verdict", report_verdict(report), "command",
        json_of_text(report->command), "program_status", report->program_status, "program_signal",
        unless_zero(report->program_signal), "entered", !report->not_entered, "used_cuda", !report->saw_no_cuda,
        "had_no_device", report->had_no_device, "left_running", report->left_running, "stopped_by",
        unless_empty(stop_options[report->stopped]), "launches", launches_json(&report->launches), "device",
        json_of_text(report->device), "checks", checks, "unchecked",
        sentences(report->unchecked.items, report->unchecked.count), "failures",
        sentences(report->failures.items, report->failures.count), "suppressed", (json_int_t)report_suppressed(report),
        "unused_suppressions", sentences(report->unused_suppressions.items, report->unused_suppressions.count),
        "kernels", kernels, "quirks", quirks, "findings", findings);
    json_append_to(out, json_with_measured(document, &report->measured));
}
