/* The core behind the VTA driver ABI and its extension. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "fault.h"
#include "fsim.h"
#include "sim_memory.h"
#include "vta_harness.h"
#include "vta_isa.h"

enum { DEFAULT_DEADLINE_SECONDS = 60 };

/* There is one device, as on a board: every handle shares its tokens and buffers. */
static Fsim *device;
static unsigned handles;
static FsimSetup setup;
static double deadline_seconds = DEFAULT_DEADLINE_SECONDS;
static FsimCounters counters;

static void *translate(void *memory, uint64_t address, uint64_t size, bool write) {
  (void)write;
  return sim_memory_at(memory, address, size);
}

VTADeviceHandle VTADeviceAlloc(void) {
  fault_clear();
  setup.translate = translate;
  if (!(setup.context = sim_memory())) return NULL;
  if (!device && !(device = fsim_create(&setup))) {
    fault_record((Fault){.kind = "out-of-memory",
                         .fix = "free some memory, or use a config with smaller buffers",
                         .exit_code = FAULT_EXIT_INFRASTRUCTURE},
                 "cannot allocate fsim's on-chip buffers");
    return NULL;
  }
  handles++;
  return device;
}

void VTADeviceFree(VTADeviceHandle handle) {
  if (!handle || handle != device || --handles) return;
  fsim_destroy(device);
  device = NULL;
}

static Fault misuse(const char *kind, const char *fix) {
  return (Fault){.kind = kind, .fix = fix, .exit_code = FAULT_EXIT_BAD_INPUT};
}

int VTADeviceRun(VTADeviceHandle handle, vta_phy_addr_t insn_phy_addr, uint32_t insn_count,
                 uint32_t wait_cycles) {
  (void)wait_cycles; /* There are no cycles to count: the deadline takes its place. */
  fault_clear();
  if (!handle || handle != device)
    return fault_record(misuse("bad-handle", "pass what VTADeviceAlloc returned"),
                        "VTADeviceRun was given no open device");
  FsimRun run = {.insn_address = insn_phy_addr,
                 .insn_count = insn_count,
                 .deadline_seconds = deadline_seconds};
  const FsimResult *result = fsim_run(device, &run);
  counters = result->counters;
  if (result->status == FSIM_FINISHED) return 0;
  bool hosts_fault = result->status == FSIM_OUT_OF_MEMORY || result->status == FSIM_TIMEOUT;
  Fault fault = {.kind = fsim_status_kind(result->status),
                 .fix = fsim_status_fix(result->status),
                 .exit_code = hosts_fault ? FAULT_EXIT_INFRASTRUCTURE : 0,
                 .has_instruction = true,
                 .instruction = result->instruction};
  return fault_record(fault, "%s", result->message);
}

int VTAHarnessVersion(void) { return VTA_HARNESS_VERSION; }

const char *VTAHarnessDescribe(void) {
  static char text[sizeof VTA_CONFIG_JSON + 128];
  snprintf(text, sizeof text,
           "{\"kind\": \"fsim\", \"simulated\": true, \"dialect\": \"%s\", \"kernels\": \"%s\", "
           "\"config\": %s}",
           fsim_dialect_name(setup.dialect), fsim_kernels_name(fsim_choose_kernels(&setup)),
           VTA_CONFIG_JSON);
  return text;
}

static int set_dialect(const char *value) {
  for (FsimDialect dialect = FSIM_SIM; dialect <= FSIM_CHISEL; dialect++) {
    if (strcmp(value, fsim_dialect_name(dialect))) continue;
    setup.dialect = dialect;
    return 0;
  }
  return fault_record(misuse("bad-option", "use sim, hls, hls-padded or chisel"),
                      "fsim has no dialect '%s'", value);
}

static int set_kernels(const char *value) {
  if (!strcmp(value, "auto")) {
    setup.kernels = FSIM_FASTEST;
    return 0;
  }
  for (FsimKernels kernels = FSIM_FASTEST; kernels <= FSIM_PORTABLE; kernels++) {
    if (strcmp(value, fsim_kernels_name(kernels))) continue;
    const char *obstacle = fsim_kernels_obstacle(kernels);
    if (obstacle)
      return fault_record(misuse("bad-option", "use auto, which takes the fastest that can run"),
                          "fsim cannot run the '%s' kernels here: %s", value, obstacle);
    setup.kernels = kernels;
    return 0;
  }
  return fault_record(misuse("bad-option", "use auto, avx512-vnni, avx-vnni, avx2 or portable"),
                      "fsim has no kernels '%s'", value);
}

static int set_portable(const char *value) {
  if (strcmp(value, "0") && strcmp(value, "1"))
    return fault_record(misuse("bad-option", "use 0 or 1"), "fsim's option 'portable' is '%s'",
                        value);
  if (value[0] == '1') return set_kernels("portable");
  return setup.kernels == FSIM_PORTABLE ? set_kernels("auto") : 0;
}

int VTAHarnessSetOption(const char *name, const char *value) {
  fault_clear();
  if (device)
    return fault_record(misuse("bad-option", "set options before VTADeviceAlloc"),
                        "cannot set '%s' while the device is open", name);
  if (!strcmp(name, "dialect")) return set_dialect(value);
  if (!strcmp(name, "kernels")) return set_kernels(value);
  if (!strcmp(name, "portable")) return set_portable(value);
  return fault_record(misuse("bad-option", "use dialect, kernels or portable"),
                      "fsim has no option '%s'", name);
}

int VTAHarnessReset(void) {
  fault_clear();
  if (device) fsim_reset(device);
  return 0;
}

void VTAHarnessSetDeadline(double seconds) { deadline_seconds = seconds; }

const char *VTAHarnessCounters(void) {
  static char text[512];
  snprintf(text, sizeof text,
           "{\"inp_load_nbytes\": %" PRIu64 ", \"wgt_load_nbytes\": %" PRIu64
           ", \"acc_load_nbytes\": %" PRIu64 ", \"uop_load_nbytes\": %" PRIu64
           ", \"out_store_nbytes\": %" PRIu64 ", \"gemm_counter\": %" PRIu64
           ", \"alu_counter\": %" PRIu64 "}",
           counters.inp_load_nbytes, counters.wgt_load_nbytes, counters.acc_load_nbytes,
           counters.uop_load_nbytes, counters.out_store_nbytes, counters.gemm_counter,
           counters.alu_counter);
  return text;
}

int64_t VTAHarnessCycles(void) { return -1; }
