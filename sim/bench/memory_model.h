// An AXI4 slave over the driver's shared memory.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "axi_rules.h"
#include "sim_memory.h"
#include "stalls.h"

struct MemorySettings {
  unsigned bus_bytes, latency, outstanding, max_beats;
};

// What the slave drives during the next cycle.
struct SlavePins {
  bool ar_ready, r_valid, r_last, aw_ready, w_ready, b_valid;
  uint32_t r_id, b_id;
  std::array<uint8_t, MAX_BUS_BYTES> r_data;
};

class MemoryModel {
 public:
  MemoryModel(SimMemory *memory, MemorySettings settings) : memory_(memory), settings_(settings) {}

  // At each rising edge: an offer for each channel whose valid is high, then tick or reset.
  void offer(const Burst &burst) { (burst.write ? aw_ : ar_).now = burst; }
  void offer(const WriteBeat &beat) { w_.now = beat; }
  void tick(bool r_ready, bool b_ready);
  void reset() { *this = MemoryModel(memory_, settings_); }

  const SlavePins &pins() const { return pins_; }
  unsigned bus_bytes() const { return settings_.bus_bytes; }
  Stalls &stalls() { return stalls_; }
  const uint8_t *at(uint64_t address, uint64_t size) { return sim_memory_at(memory_, address, size); }

  // The last cycle on which a transfer happened, or the design had to wait for the memory.
  uint64_t last_activity() const { return last_activity_; }
  // A line for each channel's last transfer and, if `hung`, for each one that the design holds up.
  std::string describe_activity(bool hung) const;

 private:
  template <class Payload>
  struct Offer {
    std::optional<Payload> now, held;

    void advance(bool taken) {
      if (now && !taken) held = now;
      else held.reset();
      now.reset();
    }
  };
  struct Read {
    Burst burst;
    uint64_t due;
    uint32_t sent;
  };
  struct Write {
    Burst burst;
    uint64_t due;
    std::vector<WriteBeat> beats;

    bool complete() const { return beats.size() == burst.beats; }
  };
  struct Transfer {
    Burst burst;
    uint64_t cycle;
    uint32_t beat;
  };

  void check_stable(const Offer<Burst> &offer);
  void check_stable(const Offer<WriteBeat> &offer);
  void accept(const Burst &burst);
  void accept(const WriteBeat &beat);
  void record(Channel channel, const Burst &burst, uint32_t beat = 0);
  void finish_read_beat();
  void present_read_beat();
  void present_response();
  uint8_t *locate(const Burst &burst, uint32_t beat);
  size_t first_incomplete_write() const;
  template <class Queue>
  std::optional<size_t> choose(const Queue &queue);

  SimMemory *memory_;
  MemorySettings settings_;
  Stalls stalls_;
  SlavePins pins_ = {};
  Offer<Burst> ar_, aw_;
  Offer<WriteBeat> w_;
  std::deque<Read> reads_;
  std::deque<Write> writes_;
  size_t presented_read_ = 0;
  Burst answered_write_ = {};
  std::optional<Transfer> last_[CHANNELS];
  uint64_t last_activity_ = 0;
};
