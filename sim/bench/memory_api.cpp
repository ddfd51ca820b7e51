// The memory model as vta_bench.sv calls it (DPI) and as memory.py does (ctypes).
#include <sys/mman.h>

#include <cstring>
#include <memory>

#include "failure.h"
#include "memory_model.h"
#include "verilated.h"

static std::unique_ptr<MemoryModel> model;

extern "C" {

void vta_memory_offer_address(uint8_t write, unsigned long long address, unsigned id,
                              unsigned length, unsigned size, unsigned burst, unsigned attributes) {
  model->offer(Burst{write != 0, address, id, length + 1, 1u << size, burst, attributes});
}

void vta_memory_offer_data(const uint32_t *data, const uint32_t *strobes, uint8_t last) {
  WriteBeat beat = {{}, {}, last != 0};
  memcpy(beat.data.data(), data, model->bus_bytes());
  memcpy(beat.strobes.data(), strobes, (model->bus_bytes() + 7) / 8);
  model->offer(beat);
}

unsigned vta_memory_tick(unsigned long long cycle, unsigned long long start, uint8_t reset,
                         uint8_t r_ready, uint8_t b_ready, unsigned *r_id, uint32_t *r_data,
                         unsigned *b_id) {
  static bool was_reset = true;
  if (reset != was_reset) Verilated::assertOn(!reset);
  was_reset = reset;
  current_cycle = cycle;
  run_start = start;
  if (reset) model->reset();
  else model->tick(r_ready, b_ready);
  const SlavePins &pins = model->pins();
  *r_id = pins.r_id;
  *b_id = pins.b_id;
  memcpy(r_data, pins.r_data.data(), model->bus_bytes());
  return pins.ar_ready | pins.r_valid << 1 | pins.r_last << 2 | pins.aw_ready << 3 |
         pins.w_ready << 4 | pins.b_valid << 5 | !failure.kind.empty() << 6;
}

int vta_memory_open(int fd, unsigned bus_bytes, unsigned latency, unsigned outstanding,
                    unsigned max_beats) {
  void *memory = mmap(nullptr, sizeof(SimMemory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return -1;
  model = std::make_unique<MemoryModel>(static_cast<SimMemory *>(memory),
                                        MemorySettings{bus_bytes, latency, outstanding, max_beats});
  return 0;
}

void vta_memory_restart_stalls(int enabled, uint64_t seed) {
  model->stalls().restart(enabled, seed);
}

uint64_t vta_memory_last_activity() { return model->last_activity(); }

const char *vta_memory_describe_activity(int hung) {
  static std::string lines;
  lines = model->describe_activity(hung);
  return lines.c_str();
}

const void *vta_memory_at(uint64_t address, uint64_t size) { return model->at(address, size); }

// The kind of failure, or "" if there has been none.
const char *vta_failure(const char **message, uint64_t *cycle, uint64_t *address, int *has_address) {
  *message = failure.message.c_str();
  *cycle = failure.cycle;
  *address = failure.address.value_or(0);
  *has_address = failure.address.has_value();
  return failure.kind.c_str();
}

void vta_failure_clear() { failure = {}; }

}  // extern "C"
