// Notes each change of the debug pins in a file, from which the host makes a run's timeline.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {
// The host empties the file as it reads it, but some commands never do.
constexpr long MOST_BYTES = 32 << 20;
uint64_t current_run;

FILE *open_log() {
  const char *path = getenv("VTA_BENCH_PIN_LOG");
  return path ? fopen(path, "ab") : nullptr;
}
}  // namespace

extern "C" void vta_pins_note(uint64_t run_start, uint64_t cycle, unsigned pins, uint8_t flush) {
  static FILE *const log = open_log();
  if (!log) return;
  if (run_start != current_run && !fflush(log) && ftell(log) > MOST_BYTES)
    if (ftruncate(fileno(log), 0)) return;
  current_run = run_start;
  const uint64_t record[] = {run_start, cycle, pins};
  fwrite(record, sizeof record, 1, log);
  if (flush) fflush(log);
}
