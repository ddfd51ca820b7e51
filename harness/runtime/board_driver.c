/* Runs programs on an FPGA through VTA's registers, in the hls or the chisel layout. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "board_memory.h"
#include "fault.h"
#include "vta_isa.h"

enum { BASE_REGISTERS = 5, INSTRUCTION_BYTES = 16, POLLS_BETWEEN_CHECKS = 64 };

/* Written where the instruction address goes, to see that the register is there. */
static const uint32_t PATTERN = 0x5A5AA5A0;
static const uint32_t HLS_CORES[] = {VTA_HLS_REG_LOAD, VTA_HLS_REG_COMPUTE, VTA_HLS_REG_STORE};
static const double ANSWER_SECONDS = 2;
/* A long run is polled less eagerly, which adds under 0.5% to its time. */
static const double SPIN_SECONDS = 0.1;
static const struct timespec PAUSE = {.tv_nsec = 200000};

typedef struct {
  const char *name;
  uint32_t control, count, address, bases[BASE_REGISTERS];
  int (*idle)(void);
  int (*done)(void);
} Layout;

static volatile uint32_t *registers;

static uint32_t get(uint32_t offset) { return registers[offset / 4]; }
static void put(uint32_t offset, uint32_t value) { registers[offset / 4] = value; }

/* Orders memory against registers for the FPGA too, which a fence between cores does not. */
static void barrier(void) {
#if defined(__arm__) || defined(__aarch64__)
  __asm__ volatile("dsb sy" ::: "memory");
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

static int hls_idle(void) {
  return (get(VTA_HLS_REG_CONTROL) & (VTA_HLS_START | VTA_HLS_IDLE)) == VTA_HLS_IDLE;
}
static int hls_done(void) { return get(VTA_HLS_REG_DONE) == 1; }
static int hls_cleared(void) { return hls_idle() && !hls_done(); }
static int chisel_idle(void) { return (get(VTA_CHISEL_REG_CONTROL) & ~VTA_CHISEL_DONE) == 0; }
static int chisel_done(void) { return (get(VTA_CHISEL_REG_CONTROL) & VTA_CHISEL_DONE) != 0; }

#define LAYOUT(name, REG) \
  {#name, REG##_CONTROL, REG##_COUNT, REG##_ADDRESS, \
   {REG##_INP_BASE, REG##_WGT_BASE, REG##_UOP_BASE, REG##_ACC_BASE, REG##_OUT_BASE}, \
   name##_idle, name##_done}
static const Layout HLS = LAYOUT(hls, VTA_HLS_REG), CHISEL = LAYOUT(chisel, VTA_CHISEL_REG);

static struct {
  const Layout *layout;
  uint32_t data_base;
  uint32_t last_address; /* What the address register holds, unless the FPGA was reprogrammed. */
  double deadline;
  int64_t cycles;
  void *no_op;
  int started, prepared, lost;
} device = {.layout = &HLS, .deadline = 60, .cycles = -1};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int reprogrammed(void) { return get(device.layout->address) != device.last_address; }

/* False if the time runs out, or the design that we were waiting for is gone. */
static int wait_until(int (*condition)(void), double seconds) {
  double began = now();
  for (;;) {
    /* Taken before polling, so that a process that was not scheduled still gets a last look. */
    double waited = now() - began;
    for (int poll = 0; poll < POLLS_BETWEEN_CHECKS; poll++)
      if (condition()) return 1;
    if (waited > seconds || reprogrammed()) return 0;
    if (waited < SPIN_SECONDS)
      sched_yield();
    else
      nanosleep(&PAUSE, NULL);
  }
}

/* Nothing but reprogramming stops a run, so the device and its memory are out of use from here. */
static int give_up(const char *what) {
  device.lost = 1;
  board_memory_quarantine();
  if (reprogrammed())
    return fault_record(
        (Fault){.kind = "reprogrammed",
                .fix = "stop whatever else programs this board, such as a notebook, and run again",
                .exit_code = FAULT_EXIT_INFRASTRUCTURE},
        "the FPGA was reprogrammed or reset during this run: its registers lost their values");
  const char *fetch = device.layout != &HLS ? ""
                      : hls_idle()          ? " (every instruction was fetched)"
                                            : " (fetch is still busy)";
  return fault_record(
      (Fault){.kind = "hang",
              .fix = "`vta-harness check` finds deadlocks, and `vta-harness bringup` a bitstream "
                     "that does not fit; if the device is only slow, raise --timeout"},
      "the FPGA did not %s within %g s%s", what, device.deadline, fetch);
}

static void start(vta_phy_addr_t address, uint32_t count) {
  const Layout *layout = device.layout;
  put(layout->count, count);
  put(layout->address, device.last_address = address);
  if (layout == &CHISEL) put(VTA_CHISEL_REG_CYCLES, 0);
  if (!device.started) {
    for (int i = 0; i < BASE_REGISTERS; i++) put(layout->bases[i], device.data_base);
    barrier();
    if (layout == &HLS)
      for (int i = 0; i < 3; i++) put(HLS_CORES[i], VTA_HLS_START | VTA_HLS_AUTO_RESTART);
  }
  device.started = 1;
  barrier();
  /* In the chisel layout this clears done as well. */
  put(layout->control, layout == &HLS ? VTA_HLS_START : VTA_CHISEL_START);
  barrier();
}

/* The hls done flag stays up until compute takes another instruction, so a run that started now
 * could look finished at once. A lone no-op lowers it, and has no FINISH to raise it again. */
static int lower_done_flag(void) {
  if (!wait_until(hls_idle, device.deadline)) return give_up("fetch the rest of the last program");
  if (!hls_done()) return 0;
  start(VTAMemGetPhyAddr(device.no_op), 1);
  return wait_until(hls_cleared, device.deadline) ? 0 : give_up("lower its done flag");
}

int VTAHarnessPrepare(void) {
  if (device.lost)
    return fault_record((Fault){.kind = "hang", .fix = "connect again, which reprograms it"},
                        "the FPGA never finished an earlier run, so it cannot start another");
  if (reprogrammed()) return give_up("keep its registers");
  if (!device.prepared && device.layout == &HLS && lower_done_flag()) return 1;
  device.prepared = 1;
  return 0;
}

int VTADeviceRun(VTADeviceHandle handle, vta_phy_addr_t insn_phy_addr, uint32_t insn_count,
                 uint32_t wait_cycles) {
  (void)wait_cycles; /* A count of polls says nothing about time. */
  fault_clear();
  device.cycles = -1;
  if (handle != &device)
    return fault_record((Fault){.kind = "device-fault", .fix = "call VTADeviceAlloc first"},
                        "VTADeviceRun was not given an open device");
  if (VTAHarnessPrepare()) return 1;
  device.prepared = 0;
  start(insn_phy_addr, insn_count);
  if (!wait_until(device.layout->done, device.deadline) || reprogrammed())
    return give_up("reach FINISH");
  barrier();
  uint32_t cycles = device.layout == &CHISEL ? get(VTA_CHISEL_REG_CYCLES) : 0;
  if (cycles) device.cycles = cycles;
  return 0;
}

static int answers_as_stated(void) {
  device.last_address = get(device.layout->address);
  if (!wait_until(device.layout->idle, ANSWER_SECONDS)) return 0;
  put(device.layout->address, device.last_address = PATTERN);
  barrier();
  return !reprogrammed();
}

static int refuse_unattached(void) {
  return fault_record((Fault){.kind = "not-attached",
                              .fix = "use it with a board: --board pynq-z1, or virtual-pynq-z1",
                              .exit_code = FAULT_EXIT_REFUSED},
                      "this is a board's driver, and it has been given no FPGA");
}

VTADeviceHandle VTADeviceAlloc(void) {
  fault_clear();
  if (device.no_op) return &device;
  if (!registers) {
    refuse_unattached();
    return NULL;
  }
  if (!answers_as_stated()) {
    fault_record((Fault){.kind = "register-layout",
                         .fix = "check that the bitstream is VTA, its register layout (--registers), "
                                "and the profile's register base",
                         .exit_code = FAULT_EXIT_REFUSED},
                 "the FPGA does not answer as an idle VTA with the %s register layout: "
                 "its control register reads 0x%08x",
                 device.layout->name, get(device.layout->control));
    return NULL;
  }
  /* In every ISA and shape, zeros are a LOAD of no micro-ops, which goes to compute. */
  if (!(device.no_op = VTAMemAlloc(INSTRUCTION_BYTES, 1))) return NULL;
  memset(device.no_op, 0, INSTRUCTION_BYTES);
  VTAFlushCache(device.no_op, VTAMemGetPhyAddr(device.no_op), INSTRUCTION_BYTES);
  return &device;
}

/* There is one FPGA however many handles there are, and its state outlasts them all. */
void VTADeviceFree(VTADeviceHandle handle) { (void)handle; }

int VTAHarnessAttach(const VTAHarnessBoard *board) {
  if (!board || !board->registers || !board->allocate || !board->release || !board->flush ||
      !board->invalidate)
    return fault_record((Fault){.kind = "not-attached"}, "VTAHarnessAttach needs every field");
  registers = board->registers;
  board_memory_attach(board);
  return 0;
}

static int refuse_option(const char *name, const char *value, const char *fix) {
  return fault_record((Fault){.kind = "bad-option", .fix = fix, .exit_code = FAULT_EXIT_BAD_INPUT},
                      "the board's driver refuses the setting %s=%s", name, value);
}

int VTAHarnessSetOption(const char *name, const char *value) {
  if (!strcmp(name, "layout")) {
    const Layout *layout = !strcmp(value, HLS.name)      ? &HLS
                           : !strcmp(value, CHISEL.name) ? &CHISEL
                                                         : NULL;
    if (!layout || device.no_op)
      return refuse_option(name, value, "use hls or chisel, before opening the device");
    device.layout = layout;
    return 0;
  }
  if (strcmp(name, "data_base"))
    return registers ? refuse_option(name, value, "use layout or data_base") : refuse_unattached();
  /* An hls module that is waiting for an instruction has already read its base registers. */
  if (device.started) return refuse_option(name, value, "set it before the first run");
  char *end;
  errno = 0;
  unsigned long long address = strtoull(value, &end, 0);
  if (errno || end == value || *end || address > UINT32_MAX)
    return refuse_option(name, value, "give a 32-bit physical address");
  device.data_base = (uint32_t)address;
  return 0;
}

int VTAHarnessReset(void) {
  if (device.started || device.lost)
    return fault_record((Fault){.kind = "needs-reprogramming", .fix = "connect again"},
                        "VTA has no reset register: only reprogramming empties its queues");
  fault_clear();
  return 0;
}

int VTAHarnessVersion(void) { return VTA_HARNESS_VERSION; }

const char *VTAHarnessDescribe(void) {
  return "{\"kind\": \"board\", \"simulated\": false, \"config\": " VTA_CONFIG_JSON "}";
}

void VTAHarnessSetDeadline(double seconds) { device.deadline = seconds; }

const char *VTAHarnessCounters(void) { return NULL; }

int64_t VTAHarnessCycles(void) { return device.cycles; }
