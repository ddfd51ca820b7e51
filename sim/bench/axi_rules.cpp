#include "axi_rules.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "failure.h"

namespace {

std::string hex(const uint8_t *bytes, unsigned count) {
  std::string digits = "0x";
  while (count--) digits += text("%02x", bytes[count]);
  return digits;
}

}  // namespace

uint64_t Burst::beat_start(uint32_t beat) const {
  if (beat == 0 || type == FIXED) return address;
  uint64_t next = (address & ~uint64_t(beat_bytes - 1)) + uint64_t(beat) * beat_bytes;
  uint64_t window = uint64_t(beats) * beat_bytes - 1;
  return type == WRAP ? (address & ~window) | (next & window) : next;
}

std::string Burst::describe() const {
  return text("the %s burst of %u x %u bytes at 0x%08" PRIx64 " (ID %u%s%s)",
              write ? "write" : "read", beats, beat_bytes, address, id, *master ? " of " : "",
              master);
}

bool reject(const Burst &burst, const char *kind, const std::string &what) {
  fail(kind, burst.describe() + " " + what, burst.address);
  return false;
}

bool check_burst(const Burst &burst, unsigned bus_bytes, unsigned max_beats) {
  if (burst.type > Burst::WRAP) return reject(burst, "axi-burst", "has the reserved burst type 3");
  if (burst.beat_bytes > bus_bytes)
    return reject(burst, "axi-burst", text("has beats wider than the %u-byte bus", bus_bytes));
  unsigned longest = burst.type == Burst::INCR ? max_beats : std::min(max_beats, 16u);
  if (burst.beats > longest)
    return reject(burst, "axi-burst", text("is over the burst length limit of %u", longest));
  bool wrap_length = burst.beats == 2 || burst.beats == 4 || burst.beats == 8 || burst.beats == 16;
  if (burst.type == Burst::WRAP && (!wrap_length || burst.address % burst.beat_bytes != 0))
    return reject(burst, "axi-burst", "wraps, so it must be aligned and of 2, 4, 8 or 16 beats");
  uint64_t last_page = (burst.beat_end(burst.beats - 1) - 1) / PAGE_BYTES;
  if (last_page != burst.address / PAGE_BYTES)
    return reject(burst, "axi-boundary",
                  text("crosses the 4 KiB boundary at 0x%08" PRIx64, last_page * PAGE_BYTES));
  return true;
}

bool check_beat(const WriteBeat &beat, const Burst &burst, uint32_t index, unsigned bus_bytes) {
  if (beat.last != (index + 1 == burst.beats))
    return reject(burst, "axi-burst",
                  text("has the wrong burst length: w_last is %s on beat %u of %u",
                       beat.last ? "high" : "low", index + 1, burst.beats));
  uint64_t start = burst.beat_start(index);
  unsigned first = start % bus_bytes, end = first + (burst.beat_end(index) - start);
  for (unsigned lane = 0; lane < bus_bytes; lane++)
    if ((lane < first || lane >= end) && beat.writes(lane))
      return reject(burst, "axi-burst",
                    text("sets the strobe of byte %u on beat %u, which covers bytes %u to %u", lane,
                         index + 1, first, end - 1));
  return true;
}

std::string describe_change(const Burst &held, const std::optional<Burst> &now) {
  if (!now) return "valid dropped";
  if (now->address != held.address) return "addr changed";
  if (now->id != held.id) return "id changed";
  if (now->beats != held.beats) return "len changed";
  if (now->beat_bytes != held.beat_bytes) return "size changed";
  if (now->type != held.type) return "burst changed";
  bool differs = memcmp(&now->attributes, &held.attributes, sizeof(Attributes));
  return differs ? "lock, cache, prot, qos, region or user changed" : "";
}

std::string describe_change(const WriteBeat &held, const std::optional<WriteBeat> &now,
                            unsigned bus_bytes) {
  if (!now) return "valid dropped";
  if (now->strobes != held.strobes) return "strb changed";
  for (unsigned lane = 0; lane < bus_bytes; lane++)
    if (held.writes(lane) && now->data[lane] != held.data[lane])
      return "data changed from " + hex(held.data.data(), bus_bytes) + " to " +
             hex(now->data.data(), bus_bytes);
  return now->last != held.last ? "last changed" : "";
}
