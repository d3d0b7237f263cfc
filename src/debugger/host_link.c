#include "debugger/host_link.h"

#include "check/uninit/defined.h"
#include "check/uninit/definedness.h"
#include "debugger/machine.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

static HostLink host_link;
static const HostSymbols *host_symbols;

void host_link_set_symbols(const HostSymbols *symbols) { host_symbols = symbols; }
bool host_link_is_traced(void) { return __atomic_load_n(&host_link.traced, __ATOMIC_RELAXED) == getpid(); }
bool host_is_kernel_stub(uint64_t address) { return host_symbols && host_symbols->is_kernel_stub(address); }

bool host_link_take_stop(void) {
    return __atomic_exchange_n(&host_link.was_stopped, false, __ATOMIC_RELAXED) ||
           !__atomic_load_n(&host_link.traced, __ATOMIC_RELAXED);
}

bool device_address_of(uint64_t *address) {
    ShadowPlace place;
    if (allocation_space_holds(*address) || is_machine_address(*address) || allocation_holding(*address)) return true;
    if (!host_symbols || !host_symbols->find_shadow(*address, &place)) return false;
    *address = place.start ? place.start + place.offset : 0;
    return true;
}

static uint64_t name_unloaded(LinkRequest *request) {
    ShadowPlace place;
    if (!host_symbols || !host_symbols->find_shadow(request->address, &place) || place.start ||
        !memccpy(request->bytes, place.name, 0, sizeof request->bytes))
        return 0;
    return 1 + place.offset;
}

static uint64_t access_memory(LinkRequest *request) {
    uint64_t address = request->address;
    if (!device_address_of(&address)) return NOT_DEVICE_MEMORY;
    Allocation *allocation = allocation_holding(address);
    if (!allocation) return 0;
    if (!allocation->data) return NOT_DEVICE_MEMORY;
    uint64_t offset = address - allocation->address;
    uint64_t size = min_u64(min_u64(request->size, LINK_BYTES), allocation->size - offset);
    const Definedness *shadow = allocation->definedness;
    if (request->question == LINK_READ) {
        memcpy(request->bytes, allocation->data + offset, size);
    } else if (request->question == LINK_WRITE) {
        memcpy(allocation->data + offset, request->bytes, size);
        defined_write(allocation, offset, size);
    } else {
        request->host_may_have_written = allocation_on_host(allocation);
        for (uint64_t i = 0; i < size; i++)
            request->bytes[i] = shadow && !shadow->whole && !definedness_test(shadow, offset + i, 1);
    }
    return size;
}

void host_link_answer(LinkRequest *request) {
    void *address = (void *)request->address, *block = NULL;
    switch (request->question) {
    case LINK_UNLOADED: request->answer = name_unloaded(request); break;
    case LINK_STUB_AT: request->answer = host_is_kernel_stub(request->address); break;
    case LINK_STUB_AROUND: // that function expects a return address
        request->answer = host_is_kernel_stub((uintptr_t)_Unwind_FindEnclosingFunction((char *)address + 1));
        break;
    case LINK_THREAD_LOCAL: request->answer = dlinfo(address, RTLD_DI_TLS_DATA, &block) ? 0 : (uintptr_t)block; break;
    default: request->answer = access_memory(request);
    }
}

static void serve(void) { host_link_answer(&host_link.request); }

static void forget_tracer(void) { host_link.traced = 0; }

// A process that is not traced ignores the signal.
void host_link_announce(void) {
    pthread_atfork(NULL, NULL, forget_tracer);
    host_link.magic = LINK_MAGIC;
    host_link.serve = serve;
    sigset_t own, before;
    sigemptyset(&own);
    sigaddset(&own, LINK_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &own, &before);
    pthread_sigqueue(pthread_self(), LINK_SIGNAL, (union sigval){.sival_ptr = &host_link});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
