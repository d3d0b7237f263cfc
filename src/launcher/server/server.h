// The launcher's end of the channel: it serves every process of a run, one request at a time.
#pragma once

#include "launcher/output/reporter.h"
#include "launcher/process/untraced.h"
#include "launcher/server/measures.h"
#include "launcher/server/recent_errors.h"
#include "launcher/server/stopping.h"
#include "launcher/symbols/symbols.h"

typedef struct Connection {
    int descriptor;
    pid_t pid;
    Text received; // the part of a request that has come
} Connection;

typedef struct ProvisionalFinding {
    pid_t pid;
    ReportFinding finding;
} ProvisionalFinding;

typedef struct CountedFinding {
    ReportFinding *finding;
    bool takes_maps; // it is not merged with the finding of another shape of launch
} CountedFinding;

typedef struct Server {
    Reporter *reporter;
    const Settings *settings;
    pid_t program;
    char name[CHANNEL_NAME_BYTES]; // of the sockets
    int listeners[2];              // the file, and the abstract one
    int counters_descriptor;
    bool has_file;
    Untraced untraced;
    ARRAY(Connection) connections;
    uint64_t *counters;            // shared with the processes
    ARRAY(CountedFinding) counted; // in the order of their counters, which follow the run's own
    ARRAY(ProvisionalFinding) provisional;
    MeasuredFunctions measured;
    RecentErrors recent;
    Stopping stopping;
    Symbols *symbols;
    bool entered;
    bool prints_at_once; // even what may turn out to be a consequence
} Server;

// `settings` is read when a process joins. On failure errno tells why.
MUST_CHECK bool server_open(Server *server, Reporter *reporter, const Settings *settings);

// Waits for at most `milliseconds` (for ever if negative), and serves what came. Gives true if `other` can be read.
bool server_step(Server *server, int other, int milliseconds);

// Looks for processes of the run that use CUDA and have not joined it.
void server_scan_processes(Server *server);

// Moves the counts of repeats, what was measured, and the provisional findings that remain, into the report.
void server_collect(Server *server);
void server_stop_listening(Server *server); // which removes the socket's file
void server_close(Server *server);

// Serves one request. It is in requests.c, with the table of them.
void serve_request(Server *server, pid_t peer, Request request, FieldReader *fields, Text *reply);
