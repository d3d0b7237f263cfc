#include "launcher/report/json_fields.h"

#include <string.h>

// Only the fields of the contract are insisted on.

static Dim3 shape_at(json_t *object, const char *key) {
    json_int_t x = 0, y = 0, z = 0;
    json_unpack(object, "{s[III]}", key, &x, &y, &z);
    return (Dim3){x, y, z};
}

static ReportFrame read_frame(Report *report, json_t *frame) {
    return (ReportFrame){.file = string_at(report, frame, "file", NULL),
                         .function = string_at(report, frame, "function", NULL),
                         .line = number_at(frame, "line"),
                         .column = number_at(frame, "column"),
                         .ptx_line = number_at(frame, "ptx_line"),
                         .object = string_at(report, frame, "object", NULL),
                         .address = hexadecimal_at(frame, "address"),
                         .is_users = !json_is_false(json_object_get(frame, "user"))};
}

// Reads an item of `stacks`, or of `locations`, which is its own only frame.
static bool read_location(Report *report, json_t *item, ReportLocation *location) {
    int role = name_index(word_at(item, "role"), role_names, ROLE_COUNT);
    json_t *stack = json_object_get(item, "frames");
    size_t count = stack ? json_array_size(stack) : 1;
    ReportFrame *frames = report_alloc(report, count, sizeof *frames);
    if (role < 0 || !frames) return false;
    for (size_t i = 0; i < count; i++) frames[i] = read_frame(report, stack ? json_array_get(stack, i) : item);
    *location = (ReportLocation){.role = role,
                                 .label = string_at(report, item, "label", ""),
                                 .frames = frames,
                                 .frame_count = count,
                                 .source = string_at(report, item, "source", NULL)};
    return true;
}

static FindingExtent read_extent(Report *report, json_t *threads, json_t *object) {
    return (FindingExtent){.kernel = string_at(report, threads, "kernel", NULL),
                           .grid = shape_at(threads, "grid"),
                           .block = shape_at(threads, "block"),
                           .first_block = shape_at(threads, "first_block"),
                           .first_thread = shape_at(threads, "first_thread"),
                           .block_map = hexadecimal_at(threads, "block_map"),
                           .thread_map = hexadecimal_at(threads, "thread_map"),
                           .object = string_at(report, object, "name", NULL),
                           .object_size = count_at(object, "size"),
                           .lowest_offset = number_at(object, "lowest_offset"),
                           .highest_offset = number_at(object, "highest_offset")};
}

// Gives the name of the field that is wrong, or NULL.
static const char *read_finding(Report *report, json_t *item) {
    int kind = name_index(word_at(item, "kind"), kind_names, KIND_COUNT);
    int severity = name_index(word_at(item, "severity"), severity_names, SEVERITY_COUNT);
    if (kind < 0) return "kind";
    if (severity < 0) return "severity";
    if (!word_at(item, "message")) return "message";
    ReportFinding finding = {.kind = kind,
                             .severity = severity,
                             .count = max_u64(count_at(item, "count"), 1),
                             .message = string_at(report, item, "message", ""),
                             .details = string_at(report, item, "details", ""),
                             .hint = string_at(report, item, "hint", ""),
                             .process = string_at(report, item, "process", NULL),
                             .extent =
                                 read_extent(report, json_object_get(item, "threads"), json_object_get(item, "object")),
                             .fingerprint = hexadecimal_at(item, "fingerprint")};
    size_t index;
    json_t *each, *locations = json_object_get(item, json_object_get(item, "stacks") ? "stacks" : "locations");
    json_array_foreach(locations, index, each) {
        if (index == FINDING_LOCATIONS) break;
        if (!read_location(report, each, &finding.locations[finding.location_count++])) return "role";
    }
    json_array_foreach(json_object_get(item, "other_messages"), index, each) {
        if (json_is_string(each) && finding.other_message_count < OTHER_MESSAGES)
            finding.other_messages[finding.other_message_count++] = report_string(report, json_string_value(each));
    }
    report_add(report, &finding);
    return NULL;
}

static void read_sentences(Report *report, json_t *array, Sentences *list) {
    size_t index;
    json_t *each;
    json_array_foreach(array, index, each) {
        if (json_is_string(each)) report_note(report, list, "%s", json_string_value(each));
    }
}

static void keep_common_sentences(Report *report, json_t *array, Sentences *list) {
    size_t index, kept = 0;
    json_t *each;
    Map present = {0};
    json_array_foreach(array, index, each) {
        report->out_of_memory |= !map_put(&present, hash_string(0, json_string_value(each)), each);
    }
    ARRAY_EACH (sentence, list)
        if (map_get(&present, hash_string(0, *sentence))) list->items[kept++] = *sentence;
    list->count = kept;
    map_free(&present);
}

static bool used_cuda(json_t *document) {
    size_t index;
    json_t *each, *field = json_object_get(document, "used_cuda");
    if (field) return !json_is_false(field);
    json_array_foreach(json_object_get(document, "unchecked"), index, each) {
        if (json_is_string(each) && !strcmp(json_string_value(each), NO_CUDA_SENTENCE)) return false;
    }
    return !json_is_false(json_object_get(document, "entered")) ||
           json_array_size(json_object_get(document, "findings"));
}

static void add_count(uint64_t *sum, json_t *object, const char *key) {
    *sum = min_u64(*sum + count_at(object, key), INT64_MAX);
}

static void add_launches(LaunchCounts *sum, json_t *launches) {
    add_count(&sum->total, launches, "total");
    add_count(&sum->checked, launches, "checked");
    add_count(&sum->uncheckable, launches, "uncheckable");
    add_count(&sum->unfinished, launches, "unfinished");
    add_count(&sum->lost, launches, "lost");
    add_count(&sum->sampled, launches, "sampled");
    add_count(&sum->sampled_blocks, launches, "sampled_blocks");
    add_count(&sum->blocks_of_sampled, launches, "blocks_of_sampled");
}

// The merged report claims only the checks that every run made, and the status of the first run that failed.
static void read_run(Report *report, json_t *document) {
    size_t index;
    json_t *each;
    unsigned checks = 0;
    json_array_foreach(json_object_get(document, "checks"), index, each) {
        int check = name_index(json_string_value(each), check_names, CHECK_COUNT);
        if (check >= 0) checks |= 1u << check;
    }
    const char *device = string_at(report, document, "device", "unknown");
    report->checks = report->device ? report->checks & checks : checks;
    report->device = !report->device || !strcmp(report->device, device) ? device : "mixed";
    if (!report->command) report->command = string_at(report, document, "command", NULL);
    if (!report->program_status) {
        report->program_status = (uint8_t)number_at(document, "program_status");
        report->program_signal = (uint8_t)number_at(document, "program_signal");
    }
    report->not_entered |= json_is_false(json_object_get(document, "entered"));
    report->saw_no_cuda = (report->saw_no_cuda || !report->is_merged) && !used_cuda(document);
    report->had_no_device |= json_is_true(json_object_get(document, "had_no_device"));
    report->left_running |= json_is_true(json_object_get(document, "left_running"));
    int stopped = name_index(word_at(document, "stopped_by"), stop_options, STOP_CAUSE_COUNT);
    if (stopped > 0) report->stopped = stopped;
    add_launches(&report->launches, json_object_get(document, "launches"));
    report->suppressed_before += count_at(document, "suppressed");
    json_t *unused = json_object_get(document, "unused_suppressions");
    if (report->is_merged)
        keep_common_sentences(report, unused, &report->unused_suppressions);
    else
        read_sentences(report, unused, &report->unused_suppressions);
    report->is_merged = true;
    read_sentences(report, json_object_get(document, "unchecked"), &report->unchecked);
    read_sentences(report, json_object_get(document, "failures"), &report->failures);
    json_array_foreach(json_object_get(document, "kernels"), index, each) {
        if (word_at(each, "name"))
            report_kernel(report, (KernelStats){word_at(each, "name"), count_at(each, "launches"),
                                                count_at(each, "nanoseconds"), count_at(each, "warp_instructions"),
                                                count_at(each, "unfinished"), count_at(each, "compiled_instructions"),
                                                count_at(each, "decoded_instructions"), count_at(each, "race_checked"),
                                                count_at(each, "judged_accesses")});
    }
    json_array_foreach(json_object_get(document, "quirks"), index, each) {
        report_quirk(report, (QuirkUse){word_at(each, "name"), word_at(each, "reason"), count_at(each, "count")});
    }
}

static bool read_document(Report *report, json_t *document, Text *problem) {
    json_t *each, *findings = json_object_get(document, "findings");
    int64_t format = number_at(document, "format");
    if (format > REPORT_FORMAT) {
        text_printf(problem, "its format is %lld, from a later warpcheck; this one reads up to %d", (long long)format,
                    REPORT_FORMAT);
        return false;
    }
    if (format < 1 || !json_is_array(findings)) {
        text_printf(problem, "it is JSON, but not a report that --json wrote");
        return false;
    }
    read_run(report, document);
    json_read_measured(report, document);
    size_t index;
    json_array_foreach(findings, index, each) {
        const char *wrong = read_finding(report, each);
        if (!wrong) continue;
        text_printf(problem, "finding %zu has a missing or unknown '%s'", index + 1, wrong);
        return false;
    }
    return true;
}

bool report_read_json(Report *report, const char *bytes, size_t size, Text *problem) {
    if (!size) {
        text_printf(problem, "it is empty; was its run killed?");
        return false;
    }
    json_error_t error;
    json_t *document = json_loadb(bytes, size, 0, &error);
    if (!document) text_printf(problem, "line %d is not JSON: %s", error.line, error.text);
    bool read = document && read_document(report, document, problem);
    json_decref(document);
    return read;
}
