// The first thing that went wrong since the last reset, kept for cocotb to report.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

struct Failure {
  std::string kind;  // Empty while all is well.
  std::string message;
  uint64_t cycle = 0;
  std::optional<uint64_t> address;
};

extern Failure failure;
// Both count from power-up. Reports give the difference.
extern uint64_t current_cycle, run_start;

void fail(const char *kind, const std::string &message, std::optional<uint64_t> address = {});

std::string text(const char *format, ...) __attribute__((format(printf, 1, 2)));
