#include "axi_rules.h"

#include <cinttypes>

#include "failure.h"

namespace {

constexpr uint64_t PAGE = 4096;

bool breach(const Burst &burst, const char *kind, const std::string &what) {
  fail_at(burst.address, kind, burst.describe() + " " + what);
  return false;
}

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
  return text("the %s burst of %u x %u bytes at 0x%08" PRIx64 " (ID %u)", write ? "write" : "read",
              beats, beat_bytes, address, id);
}

bool check_burst(const Burst &burst, unsigned bus_bytes, unsigned max_beats) {
  if (burst.type > Burst::WRAP) return breach(burst, "axi-burst", "has the reserved burst type 3");
  if (burst.beat_bytes > bus_bytes)
    return breach(burst, "axi-burst", text("has beats wider than the %u-byte bus", bus_bytes));
  unsigned longest = burst.type == Burst::INCR || max_beats < 16 ? max_beats : 16;
  if (burst.beats > longest)
    return breach(burst, "axi-burst", text("is over the burst length limit of %u", longest));
  bool can_wrap = burst.beats > 1 && !(burst.beats & (burst.beats - 1)) &&
                  burst.address % burst.beat_bytes == 0;
  if (burst.type == Burst::WRAP && !can_wrap)
    return breach(burst, "axi-burst", "wraps, so it must be aligned and of 2, 4, 8 or 16 beats");
  uint64_t last_page = (burst.beat_end(burst.beats - 1) - 1) / PAGE;
  if (last_page != burst.address / PAGE)
    return breach(burst, "axi-boundary",
                  text("crosses the 4 KiB boundary at 0x%08" PRIx64, last_page * PAGE));
  return true;
}

bool check_beat(const WriteBeat &beat, const Burst &burst, uint32_t index, unsigned bus_bytes) {
  if (beat.last != (index + 1 == burst.beats))
    return breach(burst, "axi-burst",
                  text("has the wrong burst length: w_last is %s on beat %u of %u",
                       beat.last ? "high" : "low", index + 1, burst.beats));
  uint64_t start = burst.beat_start(index);
  unsigned first = start % bus_bytes, end = first + (burst.beat_end(index) - start);
  for (unsigned lane = 0; lane < bus_bytes; lane++)
    if ((lane < first || lane >= end) && beat.writes(lane))
      return breach(burst, "axi-burst",
                    text("sets the strobe of byte %u on beat %u, which covers bytes %u to %u", lane,
                         index + 1, first, end - 1));
  return true;
}

void check_stable(const Burst &held, const Burst *now) {
  const char *channel = held.write ? "aw" : "ar";
  const char *change = !now                                 ? "valid dropped"
                       : now->address != held.address       ? "addr changed"
                       : now->id != held.id                 ? "id changed"
                       : now->beats != held.beats           ? "len changed"
                       : now->beat_bytes != held.beat_bytes ? "size changed"
                       : now->type != held.type             ? "burst changed"
                       : now->attributes != held.attributes ? "lock, cache, prot or qos changed"
                                                            : nullptr;
  if (change)
    fail_at(held.address, "axi-unstable",
            text("unstable %s address: %s_%s while %s was waiting for %s_ready",
                 held.write ? "write" : "read", channel, change, held.describe().c_str(), channel));
}

void check_stable(const WriteBeat &held, const WriteBeat *now, unsigned bus_bytes) {
  auto unstable = [](const std::string &change) {
    fail("axi-unstable", "unstable write data: " + change + " while waiting for w_ready");
  };
  if (!now) return unstable("w_valid dropped");
  for (unsigned lane = 0; lane < bus_bytes; lane++) {
    if (now->writes(lane) != held.writes(lane)) return unstable("w_strb changed");
    if (held.writes(lane) && now->data[lane] != held.data[lane])
      return unstable("w_data changed from " + hex(held.data.data(), bus_bytes) + " to " +
                      hex(now->data.data(), bus_bytes));
  }
  if (now->last != held.last) unstable("w_last changed");
}
