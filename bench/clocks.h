// Every benchmark program prints lines of the form "NAME WALL_SECONDS CPU_SECONDS WORK TOUCHED_BYTES PEAK_BYTES
// CHECKSUM".
#pragma once

#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>

class Stopwatch {
  public:
    void start() {
        wall -= now(CLOCK_MONOTONIC);
        cpu -= now(CLOCK_PROCESS_CPUTIME_ID);
    }
    void stop() {
        wall += now(CLOCK_MONOTONIC);
        cpu += now(CLOCK_PROCESS_CPUTIME_ID);
    }
    double seconds() const { return wall; }
    void print(const char *name, double work, size_t touched_bytes, double checksum) const {
        printf("%s %.9f %.9f %.0f %zu %zu %.17g\n", name, wall, cpu, work, touched_bytes, peak_bytes(), checksum);
    }

  private:
    // getrusage would count the process that started this one.
    static size_t peak_bytes() {
        std::ifstream status("/proc/self/status");
        size_t kilobytes = 0;
        for (std::string word; status >> word;)
            if (word == "VmHWM:") status >> kilobytes;
        return kilobytes * 1024;
    }
    static double now(clockid_t clock) {
        timespec time;
        clock_gettime(clock, &time);
        return time.tv_sec + 1e-9 * time.tv_nsec;
    }
    double wall = 0, cpu = 0;
};

inline unsigned scramble(unsigned x) {
    x = (x ^ x >> 16) * 0x7feb352du + 1;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}
