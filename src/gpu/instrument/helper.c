// But for votes, it uses nothing newer than PTX 4.1, as it must assemble under the unit's own .version and .target.
#include "gpu/instrument/helper.h"

#include "base/scan.h"
#include "gpu/protocol.h"

#include <inttypes.h>
#include <string.h>

// Its names start with % or $, so that they hide none of the program's.
// PTX, with the protocol's macros expanded. LINK, SLOT and SHARE are filled in by `emit`.
#define QUOTE(...) #__VA_ARGS__
#define PTX(...) QUOTE(__VA_ARGS__)

_Static_assert(COARSEST_GRANULE - 2 * GRANULE_STEP == FINEST_GRANULE, "the helper spells out three grains");

// clang-format off
#define CHECK_SIGNATURE .func (.param .align 16 .b8 %out[16]) __warpcheck_check(.param .b64 %in_address, \
    .param .b64 %in_root, .param .b64 %in_limit, .param .b64 %in_place, .param .b32 %in_flags)

// Sets `slot` to that of `key`, in a table with that many bits.
#define HASH(slot, key, bits) { \
    .reg .b32 wc_half; \
    mov.b64 {slot, wc_half}, key; \
    mad.lo.u32 slot, wc_half, SLOT_FOLD, slot; \
    mul.lo.u32 slot, slot, SLOT_HASH; \
    shr.u32 slot, slot, 32 - (bits); }
// Sets `to` to `state` plus that slot's offset.
#define SLOT_OF(to, state, key, bits) { .reg .b32 wc_hash; HASH(wc_hash, key, bits) mad.wide.u32 to, wc_hash, 16, state; }
#define ADDRESS_SLOT(to, state, address, granule) shr.u64 to, address, granule; SLOT_OF(to, state, to, ADDRESS_BITS)

#define MUTED_SLOT(to, mark) ld.param.b64 mark, [%in_place]; and.b64 to, mark, MUTED_COUNT - 1; \
    mad.lo.u64 to, to, 8, %state; not.b64 mark, mark;

// Each sends eight bytes of the request, from that offset.
#define SEND_HALVES(offset, first, second) { .reg .b64 wc_first, wc_second; \
    mov.b64 wc_first, {first, %tag}; mov.b64 wc_second, {second, %tag}; \
    st.volatile.global.v2.u64 [%mailbox + 2 * offset], {wc_first, wc_second}; }
#define SEND(offset, value) mov.b64 {%word, %other}, value; SEND_HALVES(offset, %word, %other)
#define SEND_SPECIALS(offset, first, second) mov.u32 %word, first; mov.u32 %other, second; \
    SEND_HALVES(offset, %word, %other)

// In lanes that have a mailbox, reads eight bytes of the reply, and sets %q if they have yet to come.
#define RECEIVE(value, offset) { .reg .b64 wc_first, wc_second; .reg .b32 wc_tag; \
    mov.b64 wc_first, 0; mov.b64 wc_second, 0; \
    @%has_mailbox ld.volatile.global.v2.u64 {wc_first, wc_second}, [%mailbox + MAILBOX_REPLY + 2 * offset]; \
    mov.b64 {%word, wc_tag}, wc_first; setp.ne.or.b32 %q, wc_tag, %tag, %q; \
    mov.b64 {%other, wc_tag}, wc_second; setp.ne.or.b32 %q, wc_tag, %tag, %q; \
    @%has_mailbox mov.b64 value, {%word, %other}; }

// Sets %p to whether the access lies between %low and %high.
#define FITS and.b32 %word, %flags, 0xff; cvt.u64.u32 %wide, %word; sub.u64 %wide, %high, %wide; \
    setp.ge.s64 %p, %address, %low; setp.le.and.s64 %p, %address, %wide, %p;

#define TRY_GRANULE(load, granule) ADDRESS_SLOT(%slot, %state, %address, (granule)) \
    load.v2.u64 {%low, %high}, [%slot + STATE_BY_ADDRESS]; \
    FITS \
    setp.ge.u64 %q, %root, %low; setp.le.and.u64 %q, %root, %high, %q; or.pred %q, %q, %is_loose; \
    and.pred %p, %p, %q; \
    @%p bra wc_found;

// Clears %is_open if the caches have the reply. It has no loop, at whose head the lanes would part.
#define TRY_CACHES(load) { \
    @!%is_open bra wc_tried; \
    @%must_ask bra wc_tried; \
    setp.eq.b64 %p, %root, 0; \
    @%p bra wc_by_address; \
    SLOT_OF(%slot, %state, %root, ARGUMENT_BITS) \
    load.v2.u64 {%low, %high}, [%slot + STATE_BY_ARGUMENT]; \
    FITS \
    @%p bra wc_settled; \
wc_by_address: \
    TRY_GRANULE(load, COARSEST_GRANULE) TRY_GRANULE(load, COARSEST_GRANULE - GRANULE_STEP) \
    TRY_GRANULE(load, FINEST_GRANULE) \
    bra wc_tried; \
wc_found: \
    REMEMBER_ARGUMENT \
wc_settled: \
    setp.ne.b32 %is_open, 0, 0; \
wc_tried: }

#define REMEMBER_ARGUMENT setp.ne.b64 %p, %root, 0; SLOT_OF(%wide, %state, %root, ARGUMENT_BITS) \
    @%p st.global.v2.u64 [%wide + STATE_BY_ARGUMENT], {%low, %high};
#define REMEMBER_ADDRESS(granule) ADDRESS_SLOT(%wide, %state, %address, (granule)) \
    st.volatile.global.v2.u64 [%wide + STATE_BY_ADDRESS], {%low, %high};

#define NOTIFY(address, limit, place, kind) \
    call (%reply), __warpcheck_check, (address, 0, limit, place, kind << REQUEST_KIND_SHIFT);

static const char declarations[] = PTX(
    .global .align 16 .b8 LINK$empty[16];
    .visible .const .align 8 .u64 LINK[4] = {0, 0, LINK$empty, 0};
    CHECK_SIGNATURE;
);

// With its address taken, the helper saves the registers that it uses. Otherwise ptxas adds them to each kernel's. But a
// kernel that calls such a function has to wait for each wgmma at once.
static const char address_taken[] = PTX(.visible .global .u64 LINK$helper = __warpcheck_check;);

// A loop that polls lets the warp's other lanes run ahead, for good. So the lanes that call together go round both
// loops together, until all have their replies. A mailbox is taken and given back within one turn of the outer loop, so
// they cannot block each other.
static const char check_start[] = PTX(
CHECK_SIGNATURE {
    .reg .b64 %address, %root, %state, %slot, %low, %high, %mailbox, %wide;
    .reg .b32 %flags, %thread, %word, %other, %tag;
    .reg .pred %p, %q, %must_ask, %is_loose, %is_open, %has_mailbox;
    ld.param.b64 %address, [%in_address];
    ld.param.b64 %root, [%in_root];
    ld.param.b32 %flags, [%in_flags];
    ld.const.b64 %state, [LINK];
    mov.b64 %low, 1;
    mov.b64 %high, 0x7fffffffffffffff;
    setp.eq.b64 %p, %state, 0;
    @%p bra $done;

    shr.u32 %word, %flags, 8;
    cvt.u32.u64 %other, %address;
    and.b32 %word, %word, %other;
    and.b32 %word, %word, 0xff;
    setp.ne.b32 %must_ask, %word, 0;
    setp.ge.or.u32 %must_ask, %flags, 1 << REQUEST_KIND_SHIFT, %must_ask;
    and.b32 %word, %flags, REQUEST_FLAG_VARIABLE | REQUEST_FLAG_EXACT;
    setp.eq.or.b32 %must_ask, %word, REQUEST_FLAG_VARIABLE | REQUEST_FLAG_EXACT, %must_ask;
    and.b32 %word, %flags, REQUEST_FLAG_EXACT;
    setp.eq.b32 %is_loose, %word, 0;
    and.b32 %word, %flags, REQUEST_FLAG_GENERIC;
    isspacep.global %p, %address;
    setp.eq.or.b32 %p, %word, 0, %p;
    @!%p or.b32 %flags, %flags, REQUEST_FLAG_WINDOW;
    and.b32 %word, %flags, REQUEST_FLAG_VARIABLE;
    @!%p setp.ne.or.b32 %must_ask, %word, 0, %must_ask;
    or.pred %is_open, %p, %must_ask;
    and.b32 %word, %flags, REQUEST_FLAG_INACTIVE;
    setp.eq.b32 %p, %word, 0;
    and.pred %is_open, %is_open, %p;
    and.b64 %low, %address, -0x100000;
    add.u64 %high, %low, 0x100000;
    @!%p mov.b64 %high, %low;
);

// Most calls end here, where plain loads need no polling.
static const char check_quickly[] = PTX(TRY_CACHES(ld.global));

static const char check_end[] = PTX(
    mov.pred %p, %is_open;
    SHARE
    @!%p bra $done;
    mov.b64 %mailbox, 0;
    mov.b32 %tag, 0;
$turn:
    setp.ne.b32 %has_mailbox, 0, 0;
    TRY_CACHES(ld.volatile.global)
    @!%is_open bra $asked;
    MUTED_SLOT(%slot, %wide)
    ld.volatile.global.u64 %low, [%slot + STATE_MUTED];
    mov.b64 %high, %low;
    setp.ne.b64 %is_open, %low, %wide;
    @!%is_open bra $asked;
    mov.u32 %thread, %tid.z;
    mov.u32 %word, %ntid.y;
    mov.u32 %other, %tid.y;
    mad.lo.u32 %thread, %thread, %word, %other;
    mov.u32 %word, %ntid.x;
    mov.u32 %other, %tid.x;
    mad.lo.u32 %thread, %thread, %word, %other;
    mov.u32 %word, %ctaid.x;
    add.u32 %word, %word, %thread;
    and.b32 %word, %word, MAILBOX_COUNT - 1;
    mad.wide.u32 %slot, %word, 4, %state;
    ld.volatile.global.u32 %other, [%slot + STATE_LOCKS];
    or.b32 %tag, %other, 1;
    setp.ne.b32 %p, %other, %tag;
    @%p atom.global.cas.b32 %other, [%slot + STATE_LOCKS], %other, %tag;
    sub.u32 %other, %tag, %other;
    setp.eq.b32 %has_mailbox, %other, 1;
    @!%has_mailbox bra $asked;
    ld.global.u64 %mailbox, [%state + STATE_HOST];
    mad.wide.u32 %mailbox, %word, MAILBOX_SIZE, %mailbox;
    SEND(0, %address)
    SEND(8, %root)
    ld.param.b64 %wide, [%in_limit];
    SEND(16, %wide)
    ld.param.b64 %wide, [%in_place];
    SEND(24, %wide)
    ld.const.b32 %word, [LINK + 8];
    SEND_HALVES(32, %flags, %word)
    mov.u64 %wide, %gridid;
    SEND(40, %wide)
    SEND_SPECIALS(48, %thread, %dynamic_smem_size)
    SEND_SPECIALS(56, %ctaid.x, %ctaid.y)
    SEND_SPECIALS(64, %ctaid.z, %nctaid.x)
    SEND_SPECIALS(72, %nctaid.y, %nctaid.z)
    SEND_SPECIALS(80, %ntid.x, %ntid.y)
    SEND_SPECIALS(88, %ntid.z, 0)
$asked:
    setp.ne.b32 %q, 0, 0;
    RECEIVE(%low, 0)
    RECEIVE(%high, 8)
    and.pred %p, %q, %has_mailbox;
    SHARE
    @%p bra $asked;

    @!%has_mailbox bra $turn_over;
    MUTED_SLOT(%mailbox, %wide)
    setp.eq.b64 %p, %low, REPLY_MUTE;
    setp.eq.and.b64 %p, %high, 0, %p;
    @%p st.volatile.global.u64 [%mailbox + STATE_MUTED], %wide;
    setp.ge.or.s64 %p, %low, %high, %must_ask;
    @%p bra $give_back;
    REMEMBER_ADDRESS(COARSEST_GRANULE) REMEMBER_ADDRESS(COARSEST_GRANULE - GRANULE_STEP)
    REMEMBER_ADDRESS(FINEST_GRANULE)
    REMEMBER_ARGUMENT
$give_back:
    red.global.add.u32 [%slot + STATE_LOCKS], 1;
    setp.ne.b32 %is_open, 0, 0;
$turn_over:
    mov.pred %p, %is_open;
    SHARE
    @%p bra $turn;
$done:
    st.param.v2.b64 [%out], {%low, %high};
    ret;
});

static const struct CallWrapper {
    const char *name, *signature, *body;
} wrappers[] = {
    {"malloc", PTX(.func (.param .b64 %out) __warpcheck_wrap_malloc(.param .b64 %in_size, .param .b64 %in_place)), PTX({
        .reg .b64 %size, %place, %address;
        .param .align 16 .b8 %reply[16];
        ld.param.b64 %size, [%in_size];
        ld.param.b64 %place, [%in_place];
        call (%address), malloc, (%size);
        NOTIFY(%address, %size, %place, REQUEST_KIND_MALLOC)
        st.param.b64 [%out], %address;
        ret;
    })},
    {"free", PTX(.func __warpcheck_wrap_free(.param .b64 %in_address, .param .b64 %in_place)), PTX({
        .reg .b64 %address, %place, %state, %low, %high, %at, %step, %slot;
        .reg .b32 %granule;
        .reg .pred %p;
        .param .align 16 .b8 %reply[16];
        ld.param.b64 %address, [%in_address];
        ld.param.b64 %place, [%in_place];
        setp.eq.b64 %p, %address, 0;
        @%p bra $done;
        NOTIFY(%address, 0, %place, REQUEST_KIND_FREE)
        ld.param.v2.b64 {%low, %high}, [%reply];
        setp.ge.s64 %p, %low, %high;
        @%p bra $done;
        ld.const.b64 %state, [LINK];
        setp.eq.b64 %p, %state, 0;
        @%p bra $release;
        mov.u32 %granule, COARSEST_GRANULE;
    $next_granule:
        shl.b64 %step, 1, %granule;
        neg.s64 %at, %step;
        and.b64 %at, %at, %low;
    $forget:
        ADDRESS_SLOT(%slot, %state, %at, %granule)
        st.volatile.global.v2.u64 [%slot + STATE_BY_ADDRESS], {%step, %step};
        add.u64 %at, %at, %step;
        setp.lt.u64 %p, %at, %high;
        @%p bra $forget;
        sub.u32 %granule, %granule, GRANULE_STEP;
        setp.ge.s32 %p, %granule, FINEST_GRANULE;
        @%p bra $next_granule;
        membar.gl;
    $release:
        call free, (%address);
    $done:
        ret;
    })},
    {"__assertfail", PTX(.func __warpcheck_wrap___assertfail(.param .b64 %in_text, .param .b64 %in_file,
        .param .b32 %in_line, .param .b64 %in_function, .param .b64 %in_width, .param .b64 %in_place)), PTX({
        .reg .b64 %text, %file, %function, %width, %place;
        .reg .b32 %line;
        .param .align 16 .b8 %reply[16];
        ld.param.b64 %text, [%in_text];
        ld.param.b64 %file, [%in_file];
        ld.param.b32 %line, [%in_line];
        ld.param.b64 %function, [%in_function];
        ld.param.b64 %width, [%in_width];
        ld.param.b64 %place, [%in_place];
        NOTIFY(%text, 0, %place, REQUEST_KIND_ASSERT)
        call __assertfail, (%text, %file, %line, %function, %width);
        ret;
    })},
};

#define TENSOR_SIGNATURE .func (.param .b32 %out) __warpcheck_tensor(.param .b64 %in_map, .param .b32 %in_tile, \
    .param .b32 %in_start, .param .b32 %in_size, .param .b32 %in_0, .param .b32 %in_1, .param .b32 %in_2, \
    .param .b32 %in_3, .param .b32 %in_4, .param .b32 %in_flags, .param .b32 %in_form, .param .b64 %in_place)

#define MIX(word) xor.b64 %key, %key, word; mul.lo.u64 %key, %key, MAP_HASH; shr.u64 word, %key, 32; xor.b64 %key, %key, word;
#define MIX_PAIR(offset) ld.v2.u64 {%low, %high}, [%map + offset]; MIX(%low) MIX(%high)

// Asks with the key beside `half`, and leaves %is_good true if the reply is not empty.
#define ASK_OF_COPY(half, kind) cvt.u32.u64 %word, %key; mov.b64 %map, {half, %word}; \
    or.b32 %word, %flags, kind << REQUEST_KIND_SHIFT; \
    call (%reply), __warpcheck_check, (%map, %low, %high, %place, %word); \
    ld.param.v2.b64 {%low, %high}, [%reply]; setp.lt.s64 %is_good, %low, %high;

// What the host has said of a map is kept among the cached bounds, and so goes with them when memory is freed.
static const char check_tensor[] = PTX(
TENSOR_SIGNATURE {
    .reg .b64 %map, %key, %tag, %state, %slot, %low, %high, %place, %told;
    .reg .b32 %tile, %start, %size, %flags, %word, %other;
    .reg .pred %p, %is_good;
    .param .align 16 .b8 %reply[16];
    ld.const.b64 %state, [LINK];
    setp.eq.b64 %is_good, %state, 0;
    @%is_good bra $done;
    ld.param.b64 %map, [%in_map];
    ld.param.b64 %place, [%in_place];
    ld.param.b32 %flags, [%in_flags];
    mov.b64 %key, 0;
    ld.v2.u64 {%low, %high}, [%map];
    and.b64 %high, %high, ~MAP_PATCHED_BIT;
    MIX(%low) MIX(%high) MIX_PAIR(16) MIX_PAIR(32) MIX_PAIR(48) MIX_PAIR(64) MIX_PAIR(80) MIX_PAIR(96) MIX_PAIR(112)
    shr.u64 %key, %key, 2;
    or.b64 %key, %key, MAP_KEY_MARK;
    ld.param.b32 %word, [%in_form];
    cvt.u64.u32 %tag, %word;
    xor.b64 %tag, %tag, %key;
    SLOT_OF(%slot, %state, %tag, ADDRESS_BITS)
    ld.volatile.global.v2.u64 {%low, %told}, [%slot + STATE_BY_ADDRESS];
    setp.eq.b64 %p, %low, %tag;
    @%p bra $told;
    NOTIFY(%key, 0, %place, REQUEST_KIND_MAP)
    ld.param.b64 %told, [%reply + 8];
    st.volatile.global.v2.u64 [%slot + STATE_BY_ADDRESS], {%tag, %told};
$told:
    ld.param.b32 %tile, [%in_tile];
    ld.param.b32 %start, [%in_start];
    ld.param.b32 %size, [%in_size];
    sub.u32 %word, %tile, %start;
    cvt.u64.u32 %low, %word;
    and.b64 %high, %told, MAP_MAY_STRAY - 1;
    add.u64 %low, %low, %high;
    cvt.u64.u32 %high, %size;
    setp.le.u64 %is_good, %low, %high;
    and.b32 %word, %tile, 127;
    setp.eq.and.b32 %is_good, %word, 0, %is_good;
    @%is_good bra $placed;
    cvt.u64.u32 %low, %start;
    ASK_OF_COPY(%tile, REQUEST_KIND_TILE)
    @!%is_good bra $done;
$placed:
    setp.lt.u64 %p, %told, MAP_MAY_STRAY;
    @%p bra $done;
    ld.param.b32 %word, [%in_0];
    ld.param.b32 %other, [%in_1];
    mov.b64 %low, {%word, %other};
    ld.param.b32 %word, [%in_2];
    ld.param.b32 %other, [%in_3];
    mov.b64 %high, {%word, %other};
    ld.param.b32 %other, [%in_4];
    ASK_OF_COPY(%other, REQUEST_KIND_BOX)
$done:
    selp.b32 %word, 1, 0, %is_good;
    st.param.b32 [%out], %word;
    ret;
});

static const char look_up[] = PTX({
    .reg .b64 wc_slot;
    .reg .b32 wc_hash, wc_stride, wc_bottom, wc_top;
    ld.const.v2.b32 {wc_bottom, wc_top}, [LINK + 16];
    ld.const.b32 wc_stride, [LINK + 24];
    HASH(wc_hash, %wc_rootSLOT, ARGUMENT_BITS)
    mad.lo.u32 wc_bottom, wc_hash, wc_stride, wc_bottom;
    mov.b64 wc_slot, {wc_bottom, wc_top};
    ld.global.v2.u64 {%wc_lowSLOT, %wc_highSLOT}, [wc_slot];
});

// Leaves the stack's top in wc_top, this frame's address in wc_frame, and the depth that is allowed in wc_allowed.
static const char read_stack[] = PTX(
    .local .align 8 .b8 wc_probe[8];
    .reg .b64 wc_state, wc_frame, wc_top, wc_allowed;
    .reg .pred wc_fine;
    mov.u64 wc_frame, wc_probe;
    ld.const.b64 wc_state, [LINK];
    setp.eq.b64 wc_fine, wc_state, 0;
    @wc_fine bra wc_done;
    ld.volatile.global.v2.u64 {wc_top, wc_allowed}, [wc_state];
);
static const char mark_stack[] = PTX(
    setp.ge.u64 wc_fine, wc_top, wc_frame;
    @!wc_fine st.volatile.global.u64 [wc_state], wc_frame;
);
static const char check_stack[] = PTX(
    sub.u64 wc_top, wc_top, wc_frame;
    setp.le.s64 wc_fine, wc_top, wc_allowed;
    @wc_fine bra wc_done;
);
// clang-format on

typedef struct TemplateValues {
    unsigned unit;
    uint32_t slot;
    bool has_votes;
} TemplateValues;

// Puts each statement on a line of its own, so that the assembler's messages mean something.
static void emit(Text *out, const char *ptx, TemplateValues values) {
    while (*ptx) {
        size_t plain = strcspn(ptx, "LS;");
        text_append(out, ptx, plain);
        ptx += plain;
        if (take_word(&ptx, "LINK"))
            text_printf(out, UNIT_LINK_NAME "%u", values.unit);
        else if (take_word(&ptx, "SLOT"))
            text_printf(out, "%u", values.slot);
        else if (take_word(&ptx, "SHARE")) // makes %p true in all the lanes that are here if it is in any
            text_printf(out, "%s", values.has_votes ? "activemask.b32 %word; vote.sync.any.pred %p, %p, %word;" : "");
        else if (take_word(&ptx, ";"))
            text_printf(out, ";\n");
        else if (*ptx)
            text_append(out, ptx++, 1);
    }
    text_printf(out, "\n");
}

static bool is_supplied(const PtxFunction *function) { return function && !function->definition; }

bool helper_wraps(const PtxFunction *function) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (strcmp(function->name, wrappers[i].name) == 0) return is_supplied(function);
    return false;
}

static bool may_copy_tensors(const PtxModule *module) { return strstr(module->text, ".tensor."); }

void helper_declare(Text *out, const PtxModule *module, unsigned unit) {
    emit(out, declarations, (TemplateValues){unit});
    if (!strstr(module->text, "wgmma.")) emit(out, address_taken, (TemplateValues){unit});
    if (may_copy_tensors(module)) emit(out, PTX(TENSOR_SIGNATURE;), (TemplateValues){unit});
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (is_supplied(ptx_find_function(module, wrappers[i].name))) text_printf(out, "%s;\n", wrappers[i].signature);
}

void helper_define(Text *out, const PtxModule *module, unsigned unit, bool kernels_free) {
    TemplateValues values = {unit, .has_votes = module->version >= FIRST_VERSION_WITH_ACTIVEMASK};
    emit(out, check_start, values);
    // A plain load may not see that another block has freed something.
    if (!kernels_free) emit(out, check_quickly, values);
    emit(out, check_end, values);
    if (may_copy_tensors(module)) emit(out, check_tensor, values);
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (!is_supplied(ptx_find_function(module, wrappers[i].name))) continue;
        emit(out, wrappers[i].signature, values);
        emit(out, wrappers[i].body, values);
    }
}

void helper_look_up(Text *out, unsigned unit, uint32_t slot) { emit(out, look_up, (TemplateValues){unit, slot}); }

void helper_mark_stack(Text *out, unsigned unit) {
    text_printf(out, "{\n");
    emit(out, read_stack, (TemplateValues){unit});
    emit(out, mark_stack, (TemplateValues){unit});
    text_printf(out, "wc_done: }\n");
}

void helper_check_stack(Text *out, unsigned unit, uint64_t place) {
    text_printf(out, "{\n");
    emit(out, read_stack, (TemplateValues){unit});
    emit(out, check_stack, (TemplateValues){unit});
    helper_notify(out, place, REQUEST_KIND_STACK);
    text_printf(out, "trap;\nwc_done: }\n");
}

void helper_notify(Text *out, uint64_t place, unsigned kind) {
    text_printf(out, "{ .param .align 16 .b8 wc_reply[16]; call (wc_reply), %s, (0, 0, 0, %" PRIu64 ", %u); }\n",
                HELPER_CHECK, place, kind << REQUEST_KIND_SHIFT);
}
