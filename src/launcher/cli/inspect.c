// `warpcheck inspect`: builds one JSON document about each file, and prints its text from that.
#include "launcher/cli/commands.h"

#include "finding/settings.h"
#include "launcher/cli/code_summary.h"
#include "launcher/output/reporter.h"
#include "launcher/report/escape.h"
#include "launcher/report/json.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct FileInspection {
    DeviceCode code;
    bool is_summed_up;  // in the text, since it is large
    bool lists_modules; // in the document
    json_t *findings, *unchecked;
} FileInspection;

#define FOR_EACH_ITEM(item, array) \
    for (size_t item##_index = 0; ((item) = json_array_get(array, item##_index)); item##_index++)

static json_t *json_of_profiles(ProfileSet set) {
    const Profile *profiles;
    json_t *names = json_array();
    for (size_t i = 0, count = profile_list(&profiles); i < count; i++)
        if (set >> i & 1) json_array_append_new(names, json_string(profiles[i].name));
    return names;
}

static json_t *json_of_kernel(FileInspection *inspection, const FoundKernel *kernel) {
    json_t *parameters = kernel->parameters ? json_array() : NULL;
    for (size_t i = 0; parameters && i < kernel->parameter_count; i++) {
        const FoundParameter *parameter = &kernel->parameters[i];
        json_array_append_new(parameters, json_pack("{so ss sI si si}", "name", json_of_text(parameter->name), "type",
                                                    ptx_type_name(parameter->type), "size", (json_int_t)parameter->size,
                                                    "alignment", parameter->align, "offset", parameter->offset));
    }
    return json_pack("{so so so*}", "name", json_of_text(kernel->name), "signature",
                     json_of_text(symbols_signature(inspection->code.symbols, kernel->name)), "parameters", parameters);
}

static json_t *json_of_entry(const ImageEntry *entry) {
    static const char *const kinds[] = {
        [IMAGE_ENTRY_PTX] = "ptx", [IMAGE_ENTRY_MACHINE_CODE] = "machine-code", [IMAGE_ENTRY_OTHER] = "intermediate"};
    Text target = {0};
    describe_target(&target, entry);
    json_t *version = entry->version ? json_sprintf("%u.%u", entry->version / 10, entry->version % 10) : NULL;
    json_t *json = json_pack("{ss ss so* so*}", "kind", kinds[entry->kind], "architecture", text_string(&target),
                             "ptx_version", version, "in_cubin", entry->is_in_cubin ? json_true() : NULL);
    text_free(&target);
    return json;
}

static json_t *json_of_module(FileInspection *inspection, const FoundModule *module) {
    json_t *code = json_array(), *kernels = json_array();
    Text source = {0};
    ARRAY_EACH (entry, &module->image.entries) {
        json_array_append_new(code, json_of_entry(entry));
        if (!source.length) text_append(&source, entry->source, entry->source_length);
    }
    ARRAY_EACH (kernel, &module->kernels) json_array_append_new(kernels, json_of_kernel(inspection, kernel));
    json_t *json = json_pack(
        "{so* sI so so* sb sb sb so so so}", "source", json_of_text(source.bytes), "offset", (json_int_t)module->offset,
        "code", code, "address_bits", module->address_bits ? json_integer(module->address_bits) : NULL, "ptx_elsewhere",
        module_has_ptx_elsewhere(&inspection->code, module), "line_information", module->has_lines, "debug_information",
        module->has_debug_info, "kernels", kernels, "runs_on", json_of_profiles(module->runs_on.card),
        "runs_on_virtual_device", json_of_profiles(module->runs_on.virtual_device));
    text_free(&source);
    return json;
}

// `module` counts from 1, and is 0 for a finding about whole files.
static void add_finding(json_t *findings, size_t module, const char *message, const char *hint) {
    json_array_append_new(findings, json_pack("{ss ss si so* so so* s[]}", "kind", kind_names[KIND_INCOMPATIBLE_MODULE],
                                              "severity", severity_names[SEVERITY_ERROR], "count", 1, "module",
                                              module ? json_integer((json_int_t)module) : NULL, "message",
                                              json_of_text(message), "hint", json_of_text(hint), "locations"));
}

static void judge_word_sizes(json_t *findings, const WordSizes *sizes) {
    Text message = {0}, hint = {0};
    if (word_sizes_differ(sizes, &message, &hint)) add_finding(findings, 0, text_string(&message), text_string(&hint));
    text_free(&message);
    text_free(&hint);
}

static const char *verdict_of(const json_t *findings, const json_t *unchecked) {
    return json_array_size(findings) ? "errors" : json_array_size(unchecked) ? "incomplete" : "clean";
}

static void judge_module(FileInspection *inspection, const FoundModule *module, size_t number) {
    const DeviceCode *code = &inspection->code;
    const Profile *profiles;
    profile_list(&profiles);
    ProfileSet met = module_needs_met(code, module).card;
    if (module->error.fault == PTX_FAULT_MALFORMED) {
        add_finding(inspection->findings, number, module->error.message, NULL);
        return;
    }
    if (module->error.fault) json_array_append_new(inspection->unchecked, json_of_text(module->error.message));
    bool is_spare = module->is_string && met;
    const Misfit *misfit = &module->misfit;
    if ((!is_spare && misfit->cause == MISFIT_ADDRESS_SIZE) ||
        (misfit->cause && code->device && !(met >> (code->device - profiles) & 1)))
        add_finding(inspection->findings, number, text_string(&misfit->reason), text_string(&misfit->hint));
}

static json_t *json_of_file(FileInspection *inspection, const char *path) {
    const DeviceCode *code = &inspection->code;
    json_t *modules = json_array();
    inspection->findings = json_array();
    inspection->unchecked = json_array();
    for (size_t i = 0; i < code->modules.count; i++) {
        if (inspection->lists_modules)
            json_array_append_new(modules, json_of_module(inspection, &code->modules.items[i]));
        judge_module(inspection, &code->modules.items[i], i + 1);
    }
    judge_word_sizes(inspection->findings, &code->word_sizes);
    return json_pack("{si ss so ss so* ss* so so so so so}", "format", REPORT_FORMAT, "verdict",
                     verdict_of(inspection->findings, inspection->unchecked), "file", json_of_text(path), "file_format",
                     code->format, "host_bits", code->host_bits ? json_integer(code->host_bits) : NULL, "device",
                     code->device ? code->device->name : NULL, "modules", modules, "runs_on",
                     json_of_profiles(code->runs_on.card), "runs_on_virtual_device",
                     json_of_profiles(code->runs_on.virtual_device), "unchecked", inspection->unchecked, "findings",
                     inspection->findings);
}

static const char *word_of(json_t *object, const char *key) { return json_string_value(json_object_get(object, key)); }
static long long number_of(json_t *object, const char *key) { return json_integer_value(json_object_get(object, key)); }

static void print_field(Text *out, const char *before, json_t *object, const char *key) {
    if (!word_of(object, key)) return;
    text_printf(out, "%s", before);
    append_printable(out, word_of(object, key));
}

static void print_profiles(Text *out, const char *lead, json_t *object) {
    static const char *const places[][2] = {{"runs_on", "a card"}, {"runs_on_virtual_device", "the virtual device"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        json_t *names = json_object_get(object, places[i][0]), *name;
        text_printf(out, "%sruns on %s:%s", lead, places[i][1], json_array_size(names) ? "" : " no profile");
        FOR_EACH_ITEM (name, names) text_printf(out, " %s", json_string_value(name));
        text_printf(out, "\n");
    }
}

static void print_kernel(Text *out, json_t *kernel) {
    print_field(out, "  kernel ", kernel, "signature");
    if (strcmp(word_of(kernel, "name"), word_of(kernel, "signature")) != 0)
        print_field(out, "\n    named ", kernel, "name");
    text_printf(out, "\n");
    json_t *parameter;
    FOR_EACH_ITEM (parameter, json_object_get(kernel, "parameters")) {
        long long size = number_of(parameter, "size");
        text_printf(out, "    offset %3lld: %lld byte%s, .%s", number_of(parameter, "offset"), size, plural(size),
                    word_of(parameter, "type"));
        if (!strstr(word_of(parameter, "name"), "_param_")) print_field(out, " ", parameter, "name");
        text_printf(out, "\n");
    }
}

static void print_module(Text *out, json_t *module, size_t number) {
    json_t *item;
    bool has_ptx = false;
    text_printf(out, "\nmodule %zu", number);
    print_field(out, ", from ", module, "source");
    text_printf(out, "\n");
    if (!json_array_size(json_object_get(module, "code"))) {
        text_printf(out, "  cannot be read, at byte %lld of the file\n", number_of(module, "offset"));
        return;
    }
    FOR_EACH_ITEM (item, json_object_get(module, "code")) {
        bool is_ptx = strcmp(word_of(item, "kind"), "ptx") == 0;
        has_ptx |= is_ptx;
        text_printf(out, "  %s",
                    is_ptx                                               ? "PTX"
                    : strcmp(word_of(item, "kind"), "intermediate") == 0 ? "intermediate code"
                                                                         : "machine code");
        print_field(out, " ", item, "ptx_version");
        text_printf(out, " for %s%s\n", word_of(item, "architecture"),
                    json_is_true(json_object_get(item, "in_cubin")) ? ", inside the cubin" : "");
    }
    if (json_is_true(json_object_get(module, "ptx_elsewhere")))
        text_printf(out, "  other modules hold the PTX of these kernels\n");
    else if (!has_ptx)
        text_printf(out, "  no PTX, which the virtual device needs (nvcc -lineinfo includes it)\n");
    if (number_of(module, "address_bits"))
        text_printf(out, "  %lld-bit addresses\n", number_of(module, "address_bits"));
    text_printf(out, "  %s\n",
                json_is_true(json_object_get(module, "debug_information")) ? "line and debug information"
                : json_is_true(json_object_get(module, "line_information"))
                    ? "line information"
                    : "no line information (nvcc -lineinfo adds it)");
    FOR_EACH_ITEM (item, json_object_get(module, "kernels")) print_kernel(out, item);
    print_profiles(out, "  ", module);
}

// Gives whether to leave out this item of a list and the rest, and says so.
static bool cuts_short(Text *out, const FileInspection *inspection, json_t *list, size_t index) {
    enum { SHOWN_IN_SUMMARY = 3 };
    if (!inspection->is_summed_up || index < SHOWN_IN_SUMMARY) return false;
    text_printf(out, "\nand %zu more\n", json_array_size(list) - index);
    return true;
}

static void print_finding(Text *out, json_t *finding) {
    text_printf(out, "\n");
    if (number_of(finding, "module")) text_printf(out, "module %lld: ", number_of(finding, "module"));
    print_field(out, "error: ", finding, "message");
    text_printf(out, " [%s]", word_of(finding, "kind"));
    print_field(out, "\n  hint: ", finding, "hint");
    text_printf(out, "\n");
}

static void print_file(Text *out, const FileInspection *inspection, json_t *file) {
    json_t *modules = json_object_get(file, "modules"), *findings = json_object_get(file, "findings"), *item;
    size_t count = inspection->code.modules.count;
    print_field(out, "", file, "file");
    text_printf(out, ": ");
    if (number_of(file, "host_bits")) text_printf(out, "%lld-bit ", number_of(file, "host_bits"));
    text_printf(out, "%s file", word_of(file, "file_format"));
    if (!count) {
        text_printf(out, " with no device code\n");
        FOR_EACH_ITEM (item, findings) print_finding(out, item);
        return;
    }
    text_printf(out, " with %zu module%s\n", count, plural(count));
    if (inspection->is_summed_up)
        code_summary_print(out, &inspection->code);
    else
        FOR_EACH_ITEM (item, modules) print_module(out, item, item_index + 1);
    if (count > 1) text_printf(out, "\n");
    if (count > 1) print_profiles(out, "the whole file ", file);
    FOR_EACH_ITEM (item, inspection->unchecked) {
        if (cuts_short(out, inspection, inspection->unchecked, item_index)) break;
        text_printf(out, "\nnot checked: ");
        append_printable(out, json_string_value(item));
        text_printf(out, "\n");
    }
    FOR_EACH_ITEM (item, findings) {
        if (cuts_short(out, inspection, findings, item_index)) break;
        print_finding(out, item);
    }
    if (word_of(file, "device") && strcmp(word_of(file, "verdict"), "clean") == 0)
        text_printf(out, "\nit fits %s\n", word_of(file, "device"));
}

static bool save_json(const Options *options, json_t *document) {
    Reporter reporter = {.options = options, .files[OUTPUT_LOG] = stderr};
    Text out = {0};
    json_append_to(&out, json_incref(document));
    bool is_saved = reporter_save(&reporter, OUTPUT_JSON, &out);
    reporter_free(&reporter);
    return is_saved;
}

// What all the files add up to.
typedef struct Inspection {
    const Options *options;
    json_t *files, *findings, *unchecked;
    WordSizes word_sizes;
    bool has_mixed_file; // which is reported by itself
    Text out;
} Inspection;

static bool inspect_bytes(Inspection *all, const char *path, const uint8_t *bytes, size_t size) {
    const Options *options = all->options;
    FileInspection inspection = {
        {options->device_given ? profile_find(options->settings.device) : NULL, symbols_create()}};
    bool is_read = inspection.code.symbols && device_code_read(&inspection.code, path, bytes, size);
    inspection.is_summed_up = code_summary_is_due(&inspection.code);
    inspection.lists_modules = !inspection.is_summed_up || options->outputs[OUTPUT_JSON];
    json_t *document = is_read ? json_of_file(&inspection, path) : NULL;
    if (document) {
        if (all->out.length) text_printf(&all->out, "\n");
        print_file(&all->out, &inspection, document);
        const WordSizes *sizes = &inspection.code.word_sizes;
        if (sizes->narrow.length) word_sizes_note(&all->word_sizes, 32, text_string(&sizes->narrow), NULL);
        if (sizes->wide.length) word_sizes_note(&all->word_sizes, 64, text_string(&sizes->wide), NULL);
        all->has_mixed_file |= sizes->narrow.length && sizes->wide.length;
        json_array_extend(all->findings, inspection.findings);
        json_array_extend(all->unchecked, inspection.unchecked);
    }
    device_code_free(&inspection.code);
    symbols_free(inspection.code.symbols);
    is_read = json_array_append_new(all->files, document) == 0;
    if (!is_read) complain("no memory to inspect %s", path);
    return is_read;
}

static bool inspect_file(Inspection *all, const char *path) {
    struct stat status = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_open = descriptor >= 0 && fstat(descriptor, &status) == 0;
    size_t size = status.st_size;
    void *bytes = !is_open || !S_ISREG(status.st_mode) ? MAP_FAILED
                  : size                               ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                                                       : "";
    if (bytes == MAP_FAILED)
        complain("cannot read %s: %s", path,
                 is_open && !S_ISREG(status.st_mode) ? "it is not a regular file" : strerror(errno));
    if (descriptor >= 0) close(descriptor);
    if (bytes == MAP_FAILED) return false;
    bool is_read = inspect_bytes(all, path, bytes, size);
    if (size) munmap(bytes, size);
    return is_read;
}

// The document is the file's own, if there is only one.
static json_t *sum_up(Inspection *all) {
    if (json_array_size(all->files) == 1) return json_incref(json_array_get(all->files, 0));
    size_t before = json_array_size(all->findings);
    const WordSizes *sizes = &all->word_sizes;
    if (!all->has_mixed_file) judge_word_sizes(all->findings, sizes);
    if (json_array_size(all->findings) > before)
        print_finding(&all->out, json_array_get(all->findings, before));
    else if (!sizes->narrow.length != !sizes->wide.length)
        text_printf(&all->out, "\nthe word sizes agree: %d-bit\n", sizes->narrow.length ? 32 : 64);
    return json_pack("{si ss sO sO sO}", "format", REPORT_FORMAT, "verdict", verdict_of(all->findings, all->unchecked),
                     "files", all->files, "unchecked", all->unchecked, "findings", all->findings);
}

int inspect_command(const Options *options) {
    if (options->device_given && on_real_gpu(options)) {
        complain("inspect runs nothing, so its --device is a profile, such as sm_90; 'warpcheck devices' lists them");
        return STATUS_OUR_FAILURE;
    }
    *settings() = options->settings; // for the name of the card
    Inspection all = {options, json_array(), json_array(), json_array()};
    bool is_read = true;
    for (size_t i = 0; is_read && i < options->operand_count; i++) is_read = inspect_file(&all, options->operands[i]);
    json_t *document = is_read ? sum_up(&all) : NULL;
    const char *json_path = options->outputs[OUTPUT_JSON];
    int status = STATUS_OUR_FAILURE;
    if (document && (!json_path || save_json(options, document))) {
        if (json_path && strcmp(json_path, "-") == 0) text_free(&all.out);
        status = print_output(&all.out) ?: json_array_size(all.findings) ? (int)options->error_status : 0;
    }
    json_t *made[] = {document, all.files, all.findings, all.unchecked};
    for (size_t i = 0; i < COUNT_OF(made); i++) json_decref(made[i]);
    word_sizes_free(&all.word_sizes);
    text_free(&all.out);
    return status;
}
