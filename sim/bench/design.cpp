// The only part of the bench that is compiled for each design.
#include "design.h"

#include <unistd.h>

#include "Vbench.h"

#if VM_TRACE_FST
#include "verilated_fst_c.h"
static VerilatedFstC *waves;
#elif VM_TRACE
#include "verilated_vcd_c.h"
static VerilatedVcdC *waves;
#endif

static Vbench *bench;

void design_create() { bench = new Vbench(""); }

void design_set_clock(bool level) { bench->clk = level; }

bool design_eval() {
  bench->eval();
  return bench->wake;
}

void design_final() {
  bench->final();
#if VM_COVERAGE
  // Each simulator of a run leaves a file of its own.
  if (const char *folder = getenv("VTA_BENCH_COVERAGE"))
    bench->contextp()->coveragep()->write(folder + ("/" + std::to_string(getpid())) + ".dat");
#endif
}

#if VM_TRACE
void design_open_waves(const char *path) {
  waves = new std::remove_pointer_t<decltype(waves)>;
  bench->trace(waves, 99);
  waves->open(path);
}

void design_dump_waves(uint64_t time) { waves->dump(time); }

void design_close_waves() {
  if (waves && waves->isOpen()) waves->close();
}
#else
void design_open_waves(const char *) {}
void design_dump_waves(uint64_t) {}
void design_close_waves() {}
#endif
