// The kinds of finding, the checks that they belong to, and the parts that a location can play.
#pragma once

// X(constant, name)
#define CHECKS(X) \
    X(MEMORY, "memory") \
    X(API, "api") X(UNINIT, "uninit") X(RACE, "race") X(SYNC, "sync") X(LEAK, "leak") X(ARITHMETIC, "arithmetic")

// X(constant, name, the check that reports it)
#define FINDING_KINDS(X) \
    X(OUT_OF_BOUNDS, "out-of-bounds", MEMORY) \
    X(MISALIGNED_ACCESS, "misaligned-access", MEMORY) \
    X(USE_AFTER_FREE, "use-after-free", MEMORY) \
    X(INVALID_POINTER, "invalid-pointer", MEMORY) \
    X(UNINITIALIZED_READ, "uninitialized-read", UNINIT) \
    X(ARITHMETIC_FAULT, "arithmetic-fault", ARITHMETIC) \
    X(DATA_RACE, "data-race", RACE) \
    X(STREAM_RACE, "stream-race", RACE) \
    X(BARRIER_DIVERGENCE, "barrier-divergence", SYNC) \
    X(INVALID_WARP_SYNC, "invalid-warp-sync", SYNC) \
    X(DEADLOCK, "deadlock", MEMORY) \
    X(DEVICE_ASSERT, "device-assert", MEMORY) \
    X(STACK_OVERFLOW, "stack-overflow", MEMORY) \
    X(HOST_ACCESS, "host-access", MEMORY) \
    X(INVALID_COPY, "invalid-copy", API) \
    X(INVALID_FREE, "invalid-free", API) \
    X(INVALID_ARGUMENT, "invalid-argument", API) \
    X(INVALID_LAUNCH, "invalid-launch", API) \
    X(API_ERROR, "api-error", API) \
    X(ARGUMENT_MISMATCH, "argument-mismatch", API) \
    X(INCOMPATIBLE_MODULE, "incompatible-module", API) \
    X(LEAK, "leak", LEAK) \
    X(SUSPICIOUS_LAUNCH, "suspicious-launch", API) \
    X(BANK_CONFLICT, "bank-conflict", MEMORY) \
    X(UNCOALESCED_ACCESS, "uncoalesced-access", MEMORY) \
    X(UNSUPPORTED, "unsupported", MEMORY)

#define SEVERITIES(X) X(ERROR, "error") X(WARNING, "warning") X(NOTE, "note")

#define ROLES(X) \
    X(ACCESS, "access") \
    X(OTHER_ACCESS, "other-access") \
    X(CALL, "call") \
    X(LAUNCH, "launch") \
    X(ALLOCATION, "allocation") \
    X(FREE, "free") \
    X(ORIGIN, "origin")

#define X(constant, name) CHECK_##constant,
typedef enum Check { CHECKS(X) CHECK_COUNT } Check;
#undef X
#define X(constant, name, check) KIND_##constant,
typedef enum FindingKind { FINDING_KINDS(X) KIND_COUNT } FindingKind;
#undef X
#define X(constant, name) SEVERITY_##constant,
typedef enum Severity { SEVERITIES(X) SEVERITY_COUNT } Severity;
#undef X
#define X(constant, name) ROLE_##constant,
typedef enum Role { ROLES(X) ROLE_COUNT } Role;
#undef X

extern const char *const check_names[CHECK_COUNT], *const kind_names[KIND_COUNT];
extern const char *const severity_names[SEVERITY_COUNT], *const role_names[ROLE_COUNT];
extern const Check kind_checks[KIND_COUNT];
