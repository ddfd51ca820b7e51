// The least that runs a program on verilated RTL: no cocotb, no checks, no random state.
// tsim_speed.py writes pins.h, in which a macro gives each pin the design's own name.
//
//     bare_loop IMAGE INSTRUCTION_ADDRESS INSTRUCTION_COUNT
//
// Runs the memory image in place, and prints the cycles and the CPU seconds that it took.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <fstream>
#include <iterator>
#include <vector>

#include "Vbare.h"
#include "pins.h"

constexpr uint64_t LATENCY = 20, OUTSTANDING = 8, MAX_CYCLES = 1ull << 28;
constexpr unsigned BUS_BYTES = DATA_BITS / 8;

struct Burst {
  uint64_t address, beats, id, due;
};

static Vbare *top;
static std::vector<char> memory;
static std::deque<Burst> reads, writes, responses;
static uint64_t cycle;

struct Handshakes {
  bool aw, w, ar, r;
  uint32_t r_data;
};

static void serve_memory() {
  if (MEM_R_VALID && MEM_R_READY) {
    reads.front().address += BUS_BYTES;
    if (!--reads.front().beats) reads.pop_front();
  }
  if (MEM_B_VALID && MEM_B_READY) responses.pop_front();
  if (MEM_AR_VALID && MEM_AR_READY)
    reads.push_back({MEM_AR_ADDR, MEM_AR_LEN + 1u, MEM_AR_ID, cycle + LATENCY});
  if (MEM_AW_VALID && MEM_AW_READY) writes.push_back({MEM_AW_ADDR, MEM_AW_LEN + 1u, MEM_AW_ID, 0});
  if (MEM_W_VALID && MEM_W_READY) {
    Burst &write = writes.front();
    auto data = reinterpret_cast<const char *>(&MEM_W_DATA);
    for (unsigned lane = 0; lane < BUS_BYTES; lane++)
      if (MEM_W_STRB >> lane & 1) memory[write.address + lane] = data[lane];
    write.address += BUS_BYTES;
    if (--write.beats) return;
    responses.push_back({0, 0, write.id, cycle + LATENCY});
    writes.pop_front();
  }
}

static void drive_memory() {
  MEM_AR_READY = reads.size() < OUTSTANDING;
  MEM_AW_READY = 1;
  MEM_W_READY = !writes.empty();
  if ((MEM_R_VALID = !reads.empty() && reads.front().due <= cycle)) {
    memcpy(&MEM_R_DATA, &memory[reads.front().address], BUS_BYTES);
    MEM_R_ID = reads.front().id;
    MEM_R_LAST = reads.front().beats == 1;
  }
  if ((MEM_B_VALID = !responses.empty() && responses.front().due <= cycle))
    MEM_B_ID = responses.front().id;
}

static Handshakes tick() {
  CLK = 0;
  top->eval();
  Handshakes host = {HOST_AW_VALID && HOST_AW_READY, HOST_W_VALID && HOST_W_READY,
                     HOST_AR_VALID && HOST_AR_READY, HOST_R_VALID != 0, HOST_R_DATA};
  serve_memory();
  CLK = 1;
  top->eval();
  if (++cycle > MAX_CYCLES) exit(EXIT_FAILURE);
  drive_memory();
  return host;
}

static void write_register(unsigned address, uint32_t value) {
  HOST_AW_ADDR = address;
  HOST_W_DATA = value;
  HOST_AW_VALID = HOST_W_VALID = 1;
  while (HOST_AW_VALID || HOST_W_VALID) {
    Handshakes host = tick();
    if (host.aw) HOST_AW_VALID = 0;
    if (host.w) HOST_W_VALID = 0;
  }
}

int main(int, char **argv) {
  std::ifstream file(argv[1], std::ios::binary);
  memory.assign(std::istreambuf_iterator<char>(file), {});
  top = new Vbare;
  RESET = RESET_LEVEL;
  for (int i = 0; i < 16; i++) tick();
  RESET = !RESET_LEVEL;
  HOST_B_READY = HOST_R_READY = 1;
  HOST_W_STRB = 0xF;

  clock_t start = clock();
  write_register(0x08, atol(argv[3]));
  write_register(0x0c, atol(argv[2]));
  write_register(0x00, 1);
  uint64_t first = cycle;
  HOST_AR_VALID = 1;
  for (Handshakes host = {}; !(host.r && host.r_data & 2);) host = tick();
  printf("%llu %f\n", (unsigned long long)(cycle - first), double(clock() - start) / CLOCKS_PER_SEC);
  std::ofstream(argv[1], std::ios::binary).write(memory.data(), memory.size());
}
