// One argument against the kernel's parameter: size, type and layout.
//
// PTX gives a parameter's size and whether it is a float; DWARF gives the type of what the host points to. Arrays of
// integers and unions are often plain storage for values of any type, so only their size is held against them.
#include "check/host/internal.h"

#include "base/map.h"
#include "base/scan.h"

#include <math.h>
#include <string.h>

// Appends a parameter's type as the kernel's mangled name has it. Gives false if it has none.
static bool parameter_type_name(Text *text, const PtxFunction *kernel, size_t index) {
    const char *signature = symbol_signature(kernel->name), *at = signature + strlen(signature), *end = at - 1;
    if (at == signature || *end != ')') return false;
    // From the end, since the function's own name may hold brackets of any kind.
    size_t number = kernel->parameter_count;
    for (int depth = 0; number && at-- > signature;) {
        depth += (*at == ')' || *at == '>' || *at == '}') - (*at == '(' || *at == '<' || *at == '{');
        if (depth && (depth > 1 || *at != ',')) continue;
        const char *start = at + 1 + (*at == ',');
        if (--number == index) {
            if (memmem(start, end - start, "...", 3)) return false;
            text_append(text, start, end - start);
            return true;
        }
        if (!depth) break;
        end = at;
    }
    return false;
}

bool parameter_is_pointer(const PtxFunction *kernel, size_t index) {
    Text type = {0};
    bool is_pointer = parameter_type_name(&type, kernel, index) && type.length && type.bytes[type.length - 1] == '*';
    text_free(&type);
    return is_pointer;
}

static const char *plain_type_name(const PtxVariable *parameter) {
    if (parameter->is_array) return "structure";
    if (parameter->type == PTX_F64) return "double";
    if (parameter->type == PTX_F32) return "float";
    if (ptx_type_class(parameter->type) == PTX_CLASS_BITS) return "value";
    return parameter->size == sizeof(void *) ? "pointer or integer" : "integer";
}

void describe_parameter(Text *text, const PtxFunction *kernel, size_t index) {
    const PtxVariable *parameter = &kernel->parameters[index];
    if (strstr(parameter->name, "_param_"))
        text_printf(text, "parameter %zu", index + 1);
    else
        text_printf(text, "parameter '%s'", parameter->name);
    text_printf(text, " of %s, %s %" PRIu64 "-byte ", symbol_display_name(kernel->name), article_for(parameter->size),
                parameter->size);
    Text type = {0};
    if (parameter_type_name(&type, kernel, index))
        text_printf(text, "'%s'", text_string(&type));
    else
        text_printf(text, "%s", plain_type_name(parameter));
    text_free(&type);
}

void describe_layout(Text *text, const PtxFunction *kernel) {
    text_printf(text, "\n%s reads", symbol_signature(kernel->name));
    for (size_t i = 0; i < kernel->parameter_count; i++)
        text_printf(text, "%s %" PRIu64 "%s at %s%u", i ? "," : "", kernel->parameters[i].size, i ? "" : " bytes",
                    i ? "" : "offset ", kernel->parameters[i].offset);
}

// Read as floats, everyday integers and pointers are denormal or not numbers.
static bool is_plausible_float(const void *bytes, uint64_t size) {
    float single;
    double wide;
    memcpy(size == sizeof single ? (void *)&single : &wide, bytes, size == sizeof single ? sizeof single : sizeof wide);
    int kind = size == sizeof single ? fpclassify(single) : fpclassify(wide);
    return kind != FP_SUBNORMAL && kind != FP_NAN;
}

// A wider integer works, on this little-endian host, as long as its value fits.
static bool survives_narrowing(const void *bytes, uint64_t size, uint64_t narrow) {
    int64_t value = 0;
    if (size > sizeof value) return true;
    memcpy(&value, bytes, size);
    int64_t sign = (int64_t)((uint64_t)value << (64 - 8 * size)) >> (64 - 8 * size);
    return value >> 8 * narrow == 0 || sign >> (8 * narrow - 1) == -1;
}

bool scalar_fits(const PtxVariable *parameter, ValueClass value_class, uint64_t size, const void *bytes) {
    PtxClass wanted = ptx_type_class(parameter->type);
    if (size < parameter->size) return false;
    if (value_class == VALUE_FLOAT)
        return size == parameter->size && (wanted == PTX_CLASS_FLOAT || wanted == PTX_CLASS_BITS);
    if (parameter->type == PTX_F32 || parameter->type == PTX_F64)
        return (value_class == VALUE_UNSIGNED || (value_class == VALUE_POINTER && size == parameter->size)) &&
               is_plausible_float(bytes, parameter->size);
    return size == parameter->size || survives_narrowing(bytes, size, parameter->size);
}

static void report_argument(const PtxFunction *kernel, size_t index, const HostObject *object, const HostPart *part) {
    const PtxVariable *parameter = &kernel->parameters[index];
    Text words = {0}, type = {0};
    text_printf(&words, "passes ");
    if (part)
        describe_part(&words, object, part);
    else
        describe_host_object(&words, object);
    text_printf(&words, "%s, for ", object->is_freed ? " that has been freed" : "");
    describe_parameter(&words, kernel, index);
    bool is_named = parameter_type_name(&type, kernel, index);
    if (object->is_freed)
        text_printf(&words, "\nhint: arguments are read during the launch; keep them until then");
    else if (parameter->is_array)
        text_printf(&words,
                    "\nhint: host and device must share one definition of the structure, with the same packing");
    else if (part && part->size == 4 && part->value_class != VALUE_FLOAT && strchr(text_string(&type), '*'))
        text_printf(&words, "\nhint: a device address takes 8 bytes; keep it in a pointer or a CUdeviceptr, and keep "
                            "the kernel's order");
    else
        text_printf(&words,
                    "\nhint: the bytes are copied, not converted; pass the address of a variable of the "
                    "parameter's type (%s), and keep the kernel's order",
                    is_named ? text_string(&type) : plain_type_name(parameter));
    text_free(&type);
    launch_drop_text(&words);
    call_also_at_host_object(object);
}

static bool is_used_as_address(const PtxBody *body, const PtxOperand *target) {
    for (size_t i = 0; target->kind == PTX_OPERAND_REGISTER && i < body->instruction_count; i++) {
        const PtxInstruction *use = &body->instructions[i];
        if (use->operation == PTX_OP_CVTA && use->operand_count == 2 && use->operands[1].kind == PTX_OPERAND_REGISTER &&
            use->operands[1].index == target->index)
            return true;
    }
    return false;
}

static void report_member(const PtxFunction *kernel, size_t index, const HostObject *object, const HostPart *member,
                          uint64_t offset, const char *wanted, bool is_certain) {
    Text words = {0};
    text_printf(&words, "passes a structure that is laid out differently from ");
    describe_parameter(&words, kernel, index);
    text_printf(&words, "\nat offset %" PRIu64 " the kernel reads %s, where the host has ", offset, wanted);
    describe_part(&words, object, member);
    text_printf(&words, "\nhint: host and device must share one definition of the structure, with the same packing");
    if (is_certain)
        launch_drop_text(&words);
    else
        call_report_text(KIND_ARGUMENT_MISMATCH, SEVERITY_WARNING, &words);
}

// The compiler moves members about as integers of any width, so only its loads of floats and addresses tell a type.
static bool load_fits(const PtxFunction *kernel, size_t index, const HostObject *object, uint64_t address,
                      const PtxBody *body, const PtxInstruction *load) {
    const PtxOperand *targets = &load->operands[0];
    size_t count = targets->kind == PTX_OPERAND_VECTOR ? targets->count : 1;
    if (targets->kind == PTX_OPERAND_VECTOR) targets = targets->elements;
    uint64_t size = ptx_type_bits(load->types[0]) / 8,
             offset = load->operands[1].value + load->operands[1].elements[0].value;
    bool is_float = load->types[0] == PTX_F32 || load->types[0] == PTX_F64;
    for (size_t i = 0; i < count; i++, offset += size) {
        if (!is_float && (size != sizeof(void *) || !is_used_as_address(body, &targets[i]))) continue;
        const HostPart *member = typed_scalar(host_object_parts(object, address + offset));
        if (!member || (member->size == size && (member->value_class == VALUE_FLOAT) == is_float)) continue;
        // A kernel may reinterpret an integer's bits, or take two floats for one wider value.
        uint64_t bits = 0;
        bool is_plausible =
            is_float && user_read(&bits, (const void *)(address + offset), size) && is_plausible_float(&bits, size);
        if (is_plausible && member->value_class == VALUE_UNSIGNED) continue;
        report_member(kernel, index, object, member, offset,
                      !is_float               ? "a pointer"
                      : size == sizeof(float) ? "a float"
                                              : "a double",
                      !is_plausible || member->value_class == VALUE_FLOAT);
        return false;
    }
    return true;
}

static void check_members(const PtxFunction *kernel, size_t index, const HostObject *object, uint64_t address) {
    static uint64_t known_clean[256];
    uint64_t key = hash_mix(hash_mix((uintptr_t)&kernel->parameters[index], (uintptr_t)object->file),
                            hash_mix(object->type ? object->type : object->start, address - object->start));
    if (__atomic_load_n(&known_clean[key % COUNT_OF(known_clean)], __ATOMIC_RELAXED) == key) return;
    PtxError error;
    const PtxBody *body = ptx_body(kernel, &error);
    bool is_clean = true;
    for (size_t i = 0; body && is_clean && i < body->instruction_count; i++) {
        const PtxInstruction *load = &body->instructions[i];
        if (load->operation != PTX_OP_LD || load->operand_count < 2 || load->operands[1].kind != PTX_OPERAND_ADDRESS)
            continue;
        const PtxOperand *base = &load->operands[1].elements[0];
        if (base->kind == PTX_OPERAND_VARIABLE && base->variable == &kernel->parameters[index])
            is_clean = load_fits(kernel, index, object, address, body, load);
    }
    if (is_clean) __atomic_store_n(&known_clean[key % COUNT_OF(known_clean)], key, __ATOMIC_RELAXED);
}

static void check_structure(const PtxFunction *kernel, size_t index, const HostObject *object, uint64_t address) {
    const HostParts *parts = host_object_parts(object, address);
    Text type = {0};
    const HostPart *namesake = NULL;
    bool has_size = false;
    for (size_t i = 0; i < parts->count; i++) has_size |= parts->items[i].size == kernel->parameters[index].size;
    if (!has_size && parts->count && parameter_type_name(&type, kernel, index))
        for (size_t i = 0; i < parts->count; i++)
            if (strcmp(parts->items[i].type_name, text_string(&type)) == 0) namesake = &parts->items[i];
    text_free(&type);
    if (namesake)
        report_argument(kernel, index, object, namesake);
    else if (parts->count)
        check_members(kernel, index, object, address);
}

// A buffer may be scratch space for any type, so of all pointers only this classic pair draws a warning.
static void warn_of_precision(const PtxFunction *kernel, size_t index, const HostObject *object,
                              const HostPart *pointer) {
    const char *other = strcmp(pointer->type_name, "float *") == 0    ? "double"
                        : strcmp(pointer->type_name, "double *") == 0 ? "float"
                                                                      : NULL;
    Text type = {0}, words = {0};
    if (other && parameter_type_name(&type, kernel, index) && starts_with(text_string(&type), other) &&
        (strcmp(type.bytes + strlen(other), "*") == 0 || strcmp(type.bytes + strlen(other), " const*") == 0)) {
        text_printf(&words, "passes ");
        describe_part(&words, object, pointer);
        text_printf(&words, ", for ");
        describe_parameter(&words, kernel, index);
        text_printf(&words, "\nhint: the kernel takes the elements for %ss; use one precision on both sides", other);
        call_report_text(KIND_ARGUMENT_MISMATCH, SEVERITY_WARNING, &words);
    }
    text_free(&type);
}

// A count in a pointer's place, as when two 8-byte arguments are swapped.
static bool is_count_for_pointer(const PtxFunction *kernel, size_t index, const HostPart *scalar, const void *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    if (kernel->parameters[index].size != sizeof value || scalar->value_class == VALUE_POINTER || !value ||
        value > UINT32_MAX)
        return false;
    return parameter_is_pointer(kernel, index);
}

static void check_scalar(const PtxFunction *kernel, size_t index, const HostObject *object, uint64_t address) {
    const PtxVariable *parameter = &kernel->parameters[index];
    const HostPart *scalar = typed_scalar(host_object_parts(object, address));
    uint8_t bytes[16] = {0};
    if (scalar && !user_read(bytes, (const void *)address, min_u64(scalar->size, sizeof bytes))) return;
    if (host_object_room(object, address) < parameter->size ||
        (scalar && (!scalar_fits(parameter, scalar->value_class, scalar->size, bytes) ||
                    is_count_for_pointer(kernel, index, scalar, bytes))))
        report_argument(kernel, index, object, scalar);
    else if (scalar && scalar->value_class == VALUE_POINTER)
        warn_of_precision(kernel, index, object, scalar);
}

static void report_returned(const PtxFunction *kernel, size_t index) {
    Text words = {0};
    text_printf(&words, "passes a local variable of a function that has returned, for ");
    describe_parameter(&words, kernel, index);
    text_printf(&words, "\nhint: the array holds only addresses; keep the values themselves until the launch");
    launch_drop_text(&words);
}

void check_argument(const PtxFunction *kernel, size_t index, uint64_t address) {
    if (launch_is_dropped() || !check_enabled(CHECK_API)) return;
    const PtxVariable *parameter = &kernel->parameters[index];
    HostObject object = host_object_at(address);
    if (object.lacks_debug_info) host_object_note_coverage(&object);
    if (object.place == HOST_VARIABLE && !object.file)
        finding_unchecked("the types of arguments in stack variables, which AddressSanitizer moves");
    if (is_in_returned_frame(address))
        report_returned(kernel, index);
    else if (object.is_freed || (parameter->is_array && host_object_room(&object, address) < parameter->size))
        report_argument(kernel, index, &object, NULL);
    else if (parameter->is_array)
        check_structure(kernel, index, &object, address);
    else
        check_scalar(kernel, index, &object, address);
}
