// Repeatable random back-pressure.
#pragma once

#include <cstdint>

enum Channel { AR, R, AW, W, B, CHANNELS };

class Stalls {
 public:
  void restart(bool enabled, uint64_t seed) {
    *this = {};
    enabled_ = enabled;
    state_ = seed;
  }

  bool enabled() const { return enabled_; }

  // One bit for each channel that stalls this cycle. The rates change every few dozen cycles,
  // since some faults need back-to-back beats and others a queue that has filled.
  unsigned next_cycle() {
    if (!enabled_) return 0;
    if (cycles_to_change_ == 0) choose_rates();
    else cycles_to_change_--;
    uint64_t nibbles = random();
    unsigned stalled = 0;
    for (int channel = 0; channel < CHANNELS; channel++, nibbles >>= 4)
      stalled |= unsigned((nibbles & 15) < rates_[channel]) << channel;
    return stalled;
  }

  // SplitMix64.
  uint64_t random() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

 private:
  void choose_rates() {
    static const uint8_t choices[] = {0, 0, 2, 4, 8, 8, 12, 16};
    cycles_to_change_ = 4 + random() % 44;
    for (uint8_t &rate : rates_) rate = choices[random() % sizeof choices];
  }

  bool enabled_ = false;
  uint64_t state_ = 0;
  unsigned cycles_to_change_ = 0;
  uint8_t rates_[CHANNELS] = {};  // Stalls in 16 cycles.
};
