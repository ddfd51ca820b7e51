#include "failure.h"

#include <cstdarg>
#include <cstdio>

Failure failure;
uint64_t current_cycle, run_start;

void fail(const char *kind, const std::string &message, std::optional<uint64_t> address) {
  if (failure.kind.empty()) failure = {kind, message, current_cycle - run_start, address};
}

std::string text(const char *format, ...) {
  char buffer[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(buffer, sizeof buffer, format, arguments);
  va_end(arguments);
  return buffer;
}
