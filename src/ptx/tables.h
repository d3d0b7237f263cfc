// The vocabulary of PTX, written once. The enums, the parser, the printer and the manual's lists derive from it.
#pragma once
// clang-format off

// X(constant, spelling, bits, class)
#define PTX_TYPES(X) \
    X(NONE, "", 0, BITS) X(PRED, "pred", 1, BITS) \
    X(B1, "b1", 1, BITS) X(B8, "b8", 8, BITS) X(B16, "b16", 16, BITS) X(B32, "b32", 32, BITS) \
    X(B64, "b64", 64, BITS) X(B128, "b128", 128, BITS) \
    X(U4, "u4", 4, UNSIGNED) X(U8, "u8", 8, UNSIGNED) X(U16, "u16", 16, UNSIGNED) X(U32, "u32", 32, UNSIGNED) \
    X(U64, "u64", 64, UNSIGNED) X(U2, "u2", 2, UNSIGNED) X(U16X2, "u16x2", 32, PACKED) \
    X(S4, "s4", 4, SIGNED) X(S8, "s8", 8, SIGNED) X(S16, "s16", 16, SIGNED) X(S32, "s32", 32, SIGNED) \
    X(S64, "s64", 64, SIGNED) X(S2, "s2", 2, SIGNED) X(S16X2, "s16x2", 32, PACKED) \
    X(F16, "f16", 16, FLOAT) X(BF16, "bf16", 16, FLOAT) X(TF32, "tf32", 32, FLOAT) X(F32, "f32", 32, FLOAT) \
    X(F64, "f64", 64, FLOAT) X(E4M3, "e4m3", 8, FLOAT) X(E5M2, "e5m2", 8, FLOAT) \
    X(F16X2, "f16x2", 32, PACKED) X(BF16X2, "bf16x2", 32, PACKED) X(E4M3X2, "e4m3x2", 16, PACKED) \
    X(E5M2X2, "e5m2x2", 16, PACKED) X(F32X2, "f32x2", 64, PACKED) \
    X(E2M1, "e2m1", 4, FLOAT) X(E2M3, "e2m3", 6, FLOAT) X(E3M2, "e3m2", 6, FLOAT) X(UE8M0, "ue8m0", 8, FLOAT) \
    X(UE4M3, "ue4m3", 8, FLOAT) X(E2M1X2, "e2m1x2", 8, PACKED) X(E2M3X2, "e2m3x2", 16, PACKED) \
    X(E3M2X2, "e3m2x2", 16, PACKED) X(UE8M0X2, "ue8m0x2", 16, PACKED) \
    X(E4M3X4, "e4m3x4", 32, PACKED) X(E5M2X4, "e5m2x4", 32, PACKED) X(E2M1X4, "e2m1x4", 16, PACKED) \
    X(E2M3X4, "e2m3x4", 32, PACKED) X(E3M2X4, "e3m2x4", 32, PACKED) \
    X(TEXREF, "texref", 64, BITS) X(SURFREF, "surfref", 64, BITS) X(SAMPLERREF, "samplerref", 64, BITS)

// An operation is the first word of an instruction. X(constant, spelling, family, oldest architecture that has it)
#define PTX_OPERATIONS(X) \
    X(UNKNOWN, "", NONE, 10) \
    X(ADD, "add", ARITHMETIC, 10) X(SUB, "sub", ARITHMETIC, 10) X(MUL, "mul", ARITHMETIC, 10) \
    X(MAD, "mad", ARITHMETIC, 10) X(FMA, "fma", ARITHMETIC, 13) X(DIV, "div", ARITHMETIC, 10) \
    X(REM, "rem", ARITHMETIC, 10) X(ABS, "abs", ARITHMETIC, 10) X(NEG, "neg", ARITHMETIC, 10) \
    X(MIN, "min", ARITHMETIC, 10) X(MAX, "max", ARITHMETIC, 10) X(MUL24, "mul24", ARITHMETIC, 10) \
    X(MAD24, "mad24", ARITHMETIC, 10) X(SAD, "sad", ARITHMETIC, 10) X(ADDC, "addc", ARITHMETIC, 10) \
    X(SUBC, "subc", ARITHMETIC, 10) X(MADC, "madc", ARITHMETIC, 20) X(DP4A, "dp4a", ARITHMETIC, 61) \
    X(DP2A, "dp2a", ARITHMETIC, 61) X(COPYSIGN, "copysign", ARITHMETIC, 20) X(RCP, "rcp", ARITHMETIC, 10) \
    X(SQRT, "sqrt", ARITHMETIC, 10) X(RSQRT, "rsqrt", ARITHMETIC, 10) X(SIN, "sin", ARITHMETIC, 10) \
    X(COS, "cos", ARITHMETIC, 10) X(LG2, "lg2", ARITHMETIC, 10) X(EX2, "ex2", ARITHMETIC, 10) \
    X(TANH, "tanh", ARITHMETIC, 75) \
    X(AND, "and", BITS, 10) X(OR, "or", BITS, 10) X(XOR, "xor", BITS, 10) X(NOT, "not", BITS, 10) \
    X(CNOT, "cnot", BITS, 10) X(LOP3, "lop3", BITS, 50) X(SHL, "shl", BITS, 10) X(SHR, "shr", BITS, 10) \
    X(SHF, "shf", BITS, 32) X(POPC, "popc", BITS, 20) X(CLZ, "clz", BITS, 20) X(BFIND, "bfind", BITS, 20) \
    X(FNS, "fns", BITS, 30) X(BREV, "brev", BITS, 20) X(BFE, "bfe", BITS, 20) X(BFI, "bfi", BITS, 20) \
    X(BMSK, "bmsk", BITS, 70) X(SZEXT, "szext", BITS, 70) X(PRMT, "prmt", BITS, 20) X(MOV, "mov", BITS, 10) \
    X(SET, "set", COMPARE, 10) X(SETP, "setp", COMPARE, 10) X(SELP, "selp", COMPARE, 10) \
    X(SLCT, "slct", COMPARE, 10) X(TESTP, "testp", COMPARE, 20) X(CVT, "cvt", CONVERT, 10) \
    X(VADD, "vadd", VIDEO, 20) X(VSUB, "vsub", VIDEO, 20) X(VABSDIFF, "vabsdiff", VIDEO, 20) \
    X(VMIN, "vmin", VIDEO, 20) X(VMAX, "vmax", VIDEO, 20) X(VSHL, "vshl", VIDEO, 20) X(VSHR, "vshr", VIDEO, 20) \
    X(VMAD, "vmad", VIDEO, 20) X(VSET, "vset", VIDEO, 20) \
    X(VADD2, "vadd2", VIDEO, 30) X(VSUB2, "vsub2", VIDEO, 30) X(VAVRG2, "vavrg2", VIDEO, 30) \
    X(VABSDIFF2, "vabsdiff2", VIDEO, 30) X(VMIN2, "vmin2", VIDEO, 30) X(VMAX2, "vmax2", VIDEO, 30) \
    X(VSET2, "vset2", VIDEO, 30) X(VADD4, "vadd4", VIDEO, 30) X(VSUB4, "vsub4", VIDEO, 30) \
    X(VAVRG4, "vavrg4", VIDEO, 30) X(VABSDIFF4, "vabsdiff4", VIDEO, 30) X(VMIN4, "vmin4", VIDEO, 30) \
    X(VMAX4, "vmax4", VIDEO, 30) X(VSET4, "vset4", VIDEO, 30) \
    X(LD, "ld", MEMORY, 10) X(LDU, "ldu", MEMORY, 10) X(ST, "st", MEMORY, 10) \
    X(ATOM, "atom", ATOMIC, 11) X(RED, "red", ATOMIC, 11) \
    X(CVTA, "cvta", ADDRESS, 20) X(ISSPACEP, "isspacep", ADDRESS, 20) X(MAPA, "mapa", ADDRESS, 90) \
    X(GETCTARANK, "getctarank", ADDRESS, 90) X(ALLOCA, "alloca", ADDRESS, 52) \
    X(STACKSAVE, "stacksave", ADDRESS, 52) X(STACKRESTORE, "stackrestore", ADDRESS, 52) \
    X(PREFETCH, "prefetch", HINT, 20) X(PREFETCHU, "prefetchu", HINT, 20) X(DISCARD, "discard", HINT, 80) \
    X(APPLYPRIORITY, "applypriority", HINT, 80) X(CREATEPOLICY, "createpolicy", HINT, 80) \
    X(NANOSLEEP, "nanosleep", HINT, 70) X(PMEVENT, "pmevent", HINT, 10) X(SETMAXNREG, "setmaxnreg", HINT, 90) \
    X(GRIDDEPCONTROL, "griddepcontrol", HINT, 90) \
    X(BRA, "bra", CONTROL, 10) X(BRX, "brx", CONTROL, 30) X(CALL, "call", CONTROL, 10) X(RET, "ret", CONTROL, 10) \
    X(EXIT, "exit", CONTROL, 10) X(TRAP, "trap", CONTROL, 10) X(BRKPT, "brkpt", CONTROL, 11) \
    X(BAR, "bar", BARRIER, 10) X(BARRIER, "barrier", BARRIER, 30) X(MEMBAR, "membar", BARRIER, 10) \
    X(FENCE, "fence", BARRIER, 70) X(MBARRIER, "mbarrier", ASYNC, 80) X(CP, "cp", ASYNC, 80) \
    X(CLUSTERLAUNCHCONTROL, "clusterlaunchcontrol", ASYNC, 100) \
    X(SHFL, "shfl", COLLECTIVE, 30) X(VOTE, "vote", COLLECTIVE, 12) X(MATCH, "match", COLLECTIVE, 70) \
    X(REDUX, "redux", COLLECTIVE, 80) X(ELECT, "elect", COLLECTIVE, 90) X(ACTIVEMASK, "activemask", COLLECTIVE, 30) \
    X(WMMA, "wmma", MATRIX, 70) X(MMA, "mma", MATRIX, 70) X(LDMATRIX, "ldmatrix", MATRIX, 75) \
    X(STMATRIX, "stmatrix", MATRIX, 90) X(MOVMATRIX, "movmatrix", MATRIX, 75) \
    X(TEX, "tex", TEXTURE, 10) X(TLD4, "tld4", TEXTURE, 20) X(TXQ, "txq", TEXTURE, 10) X(SULD, "suld", TEXTURE, 10) \
    X(SUST, "sust", TEXTURE, 10) X(SURED, "sured", TEXTURE, 20) X(SUQ, "suq", TEXTURE, 10) \
    X(WGMMA, "wgmma", ASYNC_MATRIX, 90) X(TENSORMAP, "tensormap", ASYNC, 90) X(MULTIMEM, "multimem", NONE, 90) \
    X(TCGEN05, "tcgen05", ASYNC_MATRIX, 100)

#define PTX_FAMILIES(X) \
    X(NONE) X(ARITHMETIC) X(BITS) X(COMPARE) X(CONVERT) X(VIDEO) X(MEMORY) X(ATOMIC) X(ADDRESS) X(HINT) X(CONTROL) \
    X(BARRIER) X(ASYNC) X(COLLECTIVE) X(MATRIX) X(ASYNC_MATRIX) X(TEXTURE)

// Every later word that is not a type. X(constant, spelling)
// The parser gives HINT for words that only steer caches (.ca, .cs, .L2::128B, .L1::evict_last and the like), and
// SHAPE for .mMnNkK, whose numbers go to the instruction's `shape`.
#define PTX_MODIFIERS(X) \
    X(UNKNOWN, "") X(HINT, "") X(SHAPE, "") X(CACHE_HINT, "L2::cache_hint") \
    X(GLOBAL, "global") X(SHARED, "shared") X(SHARED_CTA, "shared::cta") X(SHARED_CLUSTER, "shared::cluster") \
    X(LOCAL, "local") X(CONST, "const") X(PARAM, "param") X(PARAM_ENTRY, "param::entry") X(PARAM_FUNC, "param::func") \
    X(V2, "v2") X(V4, "v4") X(V8, "v8") X(NC, "nc") X(TO, "to") X(UNI, "uni") \
    X(RN, "rn") X(RZ, "rz") X(RM, "rm") X(RP, "rp") X(RNA, "rna") X(RNI, "rni") X(RZI, "rzi") X(RMI, "rmi") \
    X(RPI, "rpi") X(FTZ, "ftz") X(NOFTZ, "noftz") X(SAT, "sat") X(SATFINITE, "satfinite") X(RELU, "relu") \
    X(APPROX, "approx") X(FULL, "full") X(PROPAGATE_NAN, "NaN") X(XORSIGN, "xorsign") X(ABS, "abs") X(OOB, "oob") \
    X(LO, "lo") X(HI, "hi") X(WIDE, "wide") X(CC, "cc") X(PACK, "pack") X(SHIFTAMT, "shiftamt") \
    X(L, "l") X(R, "r") X(WRAP, "wrap") X(CLAMP, "clamp") X(PO, "po") X(SHR7, "shr7") X(SHR15, "shr15") \
    X(F4E, "f4e") X(B4E, "b4e") X(RC8, "rc8") X(ECL, "ecl") X(ECR, "ecr") X(RC16, "rc16") \
    X(EQ, "eq") X(NE, "ne") X(LT, "lt") X(LE, "le") X(GT, "gt") X(GE, "ge") X(LS, "ls") X(HS, "hs") \
    X(EQU, "equ") X(NEU, "neu") X(LTU, "ltu") X(LEU, "leu") X(GTU, "gtu") X(GEU, "geu") X(NUM, "num") X(NAN, "nan") \
    X(FINITE, "finite") X(INFINITE, "infinite") X(NUMBER, "number") X(NOTANUMBER, "notanumber") \
    X(NORMAL, "normal") X(SUBNORMAL, "subnormal") \
    X(AND, "and") X(OR, "or") X(XOR, "xor") X(ADD, "add") X(MIN, "min") X(MAX, "max") X(INC, "inc") X(DEC, "dec") \
    X(EXCH, "exch") X(CAS, "cas") X(POPC, "popc") \
    X(WEAK, "weak") X(VOLATILE, "volatile") X(MMIO, "mmio") X(RELAXED, "relaxed") X(ACQUIRE, "acquire") \
    X(RELEASE, "release") X(ACQ_REL, "acq_rel") X(SC, "sc") \
    X(CTA, "cta") X(CLUSTER, "cluster") X(GPU, "gpu") X(GL, "gl") X(SYS, "sys") \
    X(PROXY, "proxy") X(ALIAS, "alias") X(MBARRIER_INIT, "mbarrier_init") \
    X(SYNC, "sync") X(ALIGNED, "aligned") X(WARP, "warp") X(ARRIVE, "arrive") X(WAIT, "wait") X(RED, "red") \
    X(UP, "up") X(DOWN, "down") X(BFLY, "bfly") X(IDX, "idx") X(ALL, "all") X(ANY, "any") X(BALLOT, "ballot") \
    X(ASYNC, "async") X(BULK, "bulk") X(TENSOR, "tensor") X(REDUCE, "reduce") X(PREFETCH, "prefetch") \
    X(COMMIT_GROUP, "commit_group") X(WAIT_GROUP, "wait_group") X(WAIT_ALL, "wait_all") X(READ, "read") \
    X(BULK_GROUP, "bulk_group") X(MBARRIER, "mbarrier") X(COMPLETE_TX_BYTES, "mbarrier::complete_tx::bytes") \
    X(MULTICAST_CLUSTER, "multicast::cluster") X(NOINC, "noinc") X(INIT, "init") X(INVAL, "inval") \
    X(ARRIVE_DROP, "arrive_drop") X(EXPECT_TX, "expect_tx") X(COMPLETE_TX, "complete_tx") \
    X(NO_COMPLETE, "noComplete") X(TEST_WAIT, "test_wait") X(TRY_WAIT, "try_wait") X(PARITY, "parity") \
    X(PENDING_COUNT, "pending_count") X(LAUNCH_DEPENDENTS, "launch_dependents") \
    X(TRY_CANCEL, "try_cancel") X(QUERY_CANCEL, "query_cancel") X(IS_CANCELED, "is_canceled") \
    X(FIRST_CTAID, "get_first_ctaid") X(FIRST_CTAID_X, "get_first_ctaid::x") X(FIRST_CTAID_Y, "get_first_ctaid::y") \
    X(FIRST_CTAID_Z, "get_first_ctaid::z") X(MULTICAST_ALL, "multicast::cluster::all") \
    X(RESTRICT_CTA, "sync_restrict::shared::cta") X(RESTRICT_CLUSTER, "sync_restrict::shared::cluster") \
    X(ASYNC_GENERIC, "async::generic") X(TENSORMAP_GENERIC, "tensormap::generic") X(CP_FENCEPROXY, "cp_fenceproxy") \
    X(4D, "4d") X(5D, "5d") X(TILE, "tile") X(GATHER4, "tile::gather4") X(SCATTER4, "tile::scatter4") \
    X(IM2COL, "im2col") X(IM2COL_NO_OFFS, "im2col_no_offs") X(IM2COL_W, "im2col::w") X(IM2COL_W128, "im2col::w::128") \
    X(CTA_GROUP_1, "cta_group::1") X(CTA_GROUP_2, "cta_group::2") X(CP_MASK, "cp_mask") X(REPLACE, "replace") \
    X(B1024, "b1024") X(GLOBAL_ADDRESS, "global_address") X(RANK, "rank") X(BOX_DIM, "box_dim") \
    X(GLOBAL_DIM, "global_dim") X(GLOBAL_STRIDE, "global_stride") X(ELEMENT_STRIDE, "element_stride") \
    X(ELEMTYPE, "elemtype") X(INTERLEAVE_LAYOUT, "interleave_layout") X(SWIZZLE_MODE, "swizzle_mode") \
    X(SWIZZLE_ATOMICITY, "swizzle_atomicity") X(FILL_MODE, "fill_mode") \
    X(FRACTIONAL, "fractional") X(RANGE, "range") X(CVT, "cvt") X(MASK, "mask") \
    X(LOAD, "load") X(STORE, "store") X(MMA, "mma") X(A, "a") X(B, "b") X(C, "c") X(D, "d") X(G, "g") X(P, "p") \
    X(ROW, "row") X(COL, "col") X(TRANS, "trans") X(X1, "x1") X(X2, "x2") X(X4, "x4") X(SP, "sp") \
    X(SP_ORDERED, "sp::ordered_metadata") \
    X(MMA_ASYNC, "mma_async") X(FENCE, "fence") X(ALLOC, "alloc") X(DEALLOC, "dealloc") X(LD, "ld") X(ST, "st") \
    X(RELINQUISH, "relinquish_alloc_permit") X(CP, "cp") X(SHIFT, "shift") X(COMMIT, "commit") \
    X(WAIT_LD, "wait::ld") X(WAIT_ST, "wait::st") X(ARRIVE_ONE, "mbarrier::arrive::one") \
    X(FENCE_BEFORE, "fence::before_thread_sync") X(FENCE_AFTER, "fence::after_thread_sync") \
    X(KIND_F16, "kind::f16") X(KIND_TF32, "kind::tf32") X(KIND_F8F6F4, "kind::f8f6f4") X(KIND_I8, "kind::i8") \
    X(KIND_MXF8F6F4, "kind::mxf8f6f4") X(KIND_MXF4, "kind::mxf4") X(KIND_MXF4NVF4, "kind::mxf4nvf4") \
    X(BLOCK_SCALE, "block_scale") X(SCALE_VEC_1X, "scale_vec::1X") X(SCALE_VEC_2X, "scale_vec::2X") \
    X(SCALE_VEC_4X, "scale_vec::4X") X(BLOCK16, "block16") X(BLOCK32, "block32") X(WS, "ws") X(ASHIFT, "ashift") \
    X(16X64B, "16x64b") X(16X128B, "16x128b") X(16X256B, "16x256b") X(32X32B, "32x32b") X(16X32BX2, "16x32bx2") \
    X(128X256B, "128x256b") X(4X256B, "4x256b") X(128X128B, "128x128b") X(64X128B, "64x128b") X(32X128B, "32x128b") \
    X(X8, "x8") X(X16, "x16") X(X32, "x32") X(X64, "x64") X(X128, "x128") X(PACK_16B, "pack::16b") \
    X(UNPACK_16B, "unpack::16b") X(WARPX2_02_13, "warpx2::02_13") X(WARPX2_01_23, "warpx2::01_23") \
    X(WARPX4, "warpx4") X(B8X16, "b8x16") X(B6X16_P32, "b6x16_p32") X(B4X16_P64, "b4x16_p64") X(RS, "rs") \
    X(1D, "1d") X(2D, "2d") X(3D, "3d") X(A1D, "a1d") X(A2D, "a2d") X(CUBE, "cube") X(ACUBE, "acube") \
    X(BASE, "base") X(LEVEL, "level") X(GRAD, "grad") X(TRAP, "trap") X(ZERO, "zero") \
    X(WIDTH, "width") X(HEIGHT, "height") X(DEPTH, "depth") X(ARRAY_SIZE, "array_size") \
    X(NUM_MIPMAP_LEVELS, "num_mipmap_levels")

// Special registers. X(constant, spelling, type)
// An operand's `value` is the component (0 to 2 for .x to .z), or the number that ends a name like %envreg3.
#define PTX_SPECIALS(X) \
    X(TID, "%tid", U32) X(NTID, "%ntid", U32) X(CTAID, "%ctaid", U32) X(NCTAID, "%nctaid", U32) \
    X(LANEID, "%laneid", U32) X(WARPID, "%warpid", U32) X(NWARPID, "%nwarpid", U32) X(SMID, "%smid", U32) \
    X(NSMID, "%nsmid", U32) X(GRIDID, "%gridid", U64) \
    X(LANEMASK_EQ, "%lanemask_eq", U32) X(LANEMASK_LE, "%lanemask_le", U32) X(LANEMASK_LT, "%lanemask_lt", U32) \
    X(LANEMASK_GE, "%lanemask_ge", U32) X(LANEMASK_GT, "%lanemask_gt", U32) \
    X(CLOCK, "%clock", U32) X(CLOCK_HI, "%clock_hi", U32) X(CLOCK64, "%clock64", U64) \
    X(GLOBALTIMER, "%globaltimer", U64) X(GLOBALTIMER_LO, "%globaltimer_lo", U32) \
    X(GLOBALTIMER_HI, "%globaltimer_hi", U32) X(ENVREG, "%envreg", U32) X(PM, "%pm", U32) \
    X(IS_EXPLICIT_CLUSTER, "%is_explicit_cluster", PRED) X(CLUSTERID, "%clusterid", U32) \
    X(NCLUSTERID, "%nclusterid", U32) X(CLUSTER_CTAID, "%cluster_ctaid", U32) \
    X(CLUSTER_NCTAID, "%cluster_nctaid", U32) X(CLUSTER_CTARANK, "%cluster_ctarank", U32) \
    X(CLUSTER_NCTARANK, "%cluster_nctarank", U32) X(DYNAMIC_SMEM_SIZE, "%dynamic_smem_size", U32) \
    X(TOTAL_SMEM_SIZE, "%total_smem_size", U32) X(AGGR_SMEM_SIZE, "%aggr_smem_size", U32) \
    X(RESERVED_SMEM_OFFSET, "%reserved_smem_offset_", U32) \
    X(RESERVED_SMEM_BEGIN, "%reserved_smem_offset_begin", U32) X(RESERVED_SMEM_END, "%reserved_smem_offset_end", U32) \
    X(RESERVED_SMEM_CAP, "%reserved_smem_offset_cap", U32) X(CURRENT_GRAPH_EXEC, "%current_graph_exec", U64)
