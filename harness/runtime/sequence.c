#include "sequence.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fault.h"
#include "vta_driver.h"
#include "vta_isa.h"

enum { INSTRUCTION_BYTES = 16 };

static const uint32_t HLS_CORES[] = {VTA_HLS_REG_LOAD, VTA_HLS_REG_COMPUTE, VTA_HLS_REG_STORE};
static const Condition HLS_NOT_DONE = {VTA_HLS_REG_DONE, 1, 0};

#define OFFSETS(REG) \
  .control = REG##_CONTROL, .count = REG##_COUNT, .address = REG##_ADDRESS, \
  .bases = {REG##_INP_BASE, REG##_WGT_BASE, REG##_UOP_BASE, REG##_ACC_BASE, REG##_OUT_BASE}

const Layout HLS_LAYOUT = {
    .name = "hls",
    OFFSETS(VTA_HLS_REG),
    .idle = {VTA_HLS_REG_CONTROL, VTA_HLS_START | VTA_HLS_IDLE, VTA_HLS_IDLE},
    .done = {VTA_HLS_REG_DONE, UINT32_MAX, 1},
};
const Layout CHISEL_LAYOUT = {
    .name = "chisel",
    OFFSETS(VTA_CHISEL_REG),
    .idle = {VTA_CHISEL_REG_CONTROL, ~(uint32_t)VTA_CHISEL_DONE, 0},
    .done = {VTA_CHISEL_REG_CONTROL, VTA_CHISEL_DONE, VTA_CHISEL_DONE},
};

int register_holds(Condition condition) {
  return (register_read(condition.offset) & condition.mask) == condition.value;
}

void register_barrier(void) {
#if defined(__arm__) || defined(__aarch64__)
  __asm__ volatile("dsb sy" ::: "memory");
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

static void start(Sequence *sequence, uint32_t address, uint32_t count) {
  const Layout *layout = sequence->layout;
  if (!sequence->started) {
    for (int i = 0; i < BASE_REGISTERS; i++) register_write(layout->bases[i], sequence->data_base);
    register_barrier();
    if (layout == &HLS_LAYOUT)
      for (int i = 0; i < 3; i++)
        register_write(HLS_CORES[i], VTA_HLS_START | VTA_HLS_AUTO_RESTART);
  }
  sequence->started = 1;
  if (layout == &CHISEL_LAYOUT) register_write(VTA_CHISEL_REG_CYCLES, 0);
  /* tsim's bench takes this write as the beginning of a run. */
  register_write(layout->count, count);
  register_write(layout->address, address);
  register_barrier();
  /* In the chisel layout this clears done as well. */
  register_write(layout->control, layout == &HLS_LAYOUT ? VTA_HLS_START : VTA_CHISEL_START);
  register_barrier();
}

/* The hls done flag stays up until compute takes another instruction, so a run that started now
 * could look finished at once. A lone no-op lowers it, and has no FINISH to raise it again. */
const char *sequence_prepare(Sequence *sequence) {
  if (sequence->layout != &HLS_LAYOUT) return NULL;
  if (!register_await(HLS_LAYOUT.idle)) return "fetch the rest of the last program";
  if (!register_holds(HLS_LAYOUT.done)) return NULL;
  start(sequence, VTAMemGetPhyAddr(sequence->no_op), 1);
  return register_await(HLS_LAYOUT.idle) && register_await(HLS_NOT_DONE) ? NULL
                                                                         : "lower its done flag";
}

const char *sequence_run(Sequence *sequence, uint32_t address, uint32_t count) {
  start(sequence, address, count);
  if (!register_await(sequence->layout->done)) return "reach FINISH";
  register_barrier();
  return NULL;
}

uint32_t sequence_cycles(const Sequence *sequence) {
  return sequence->layout == &CHISEL_LAYOUT ? register_read(VTA_CHISEL_REG_CYCLES) : 0;
}

int sequence_open(Sequence *sequence) {
  if (!sequence->opened && sequence->layout == &HLS_LAYOUT) {
    /* In every ISA and shape, zeros are a LOAD of no micro-ops, which goes to compute. */
    if (!(sequence->no_op = VTAMemAlloc(INSTRUCTION_BYTES, 1))) return 1;
    memset(sequence->no_op, 0, INSTRUCTION_BYTES);
    VTAFlushCache(sequence->no_op, VTAMemGetPhyAddr(sequence->no_op), INSTRUCTION_BYTES);
  }
  sequence->opened = 1;
  return 0;
}

static int refuse_option(const char *name, const char *value, const char *fix) {
  return fault_record((Fault){.kind = "bad-option", .fix = fix, .exit_code = FAULT_EXIT_BAD_INPUT},
                      "the driver refuses the setting %s=%s", name, value);
}

int sequence_has_option(const char *name) {
  return !strcmp(name, "layout") || !strcmp(name, "data_base");
}

int sequence_set_option(Sequence *sequence, const char *name, const char *value) {
  if (!sequence_has_option(name)) return refuse_option(name, value, "use layout or data_base");
  if (!strcmp(name, "layout")) {
    const Layout *layout = !strcmp(value, HLS_LAYOUT.name)      ? &HLS_LAYOUT
                           : !strcmp(value, CHISEL_LAYOUT.name) ? &CHISEL_LAYOUT
                                                                : NULL;
    if (!layout || sequence->opened)
      return refuse_option(name, value, "use hls or chisel, before opening the device");
    sequence->layout = layout;
    return 0;
  }
  /* An hls module that is waiting for an instruction has already read its base registers. */
  if (sequence->started) return refuse_option(name, value, "set it before the first run");
  char *end;
  errno = 0;
  unsigned long long address = strtoull(value, &end, 0);
  if (errno || end == value || *end || address > UINT32_MAX)
    return refuse_option(name, value, "give a 32-bit physical address");
  sequence->data_base = (uint32_t)address;
  return 0;
}
