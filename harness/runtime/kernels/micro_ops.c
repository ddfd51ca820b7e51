/* GEMM and ALU operations: record their micro-ops once, and keep them on chip while they fit. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

enum { MODE_GEMM, MODE_ALU };
enum { MAX_LOOPS = 2, SAFE_DISTANCE = 2, MAX_SIGNATURE_BYTES = 64 };

typedef struct {
  uint32_t extent, dst, src, wgt;
} Loop;

typedef struct {
  uint32_t mode, reset, opcode, use_imm, imm;
} Operation;

typedef struct Recording {
  struct Recording *next; /* In the same slot, with another signature. */
  char signature[MAX_SIGNATURE_BYTES];
  int signature_bytes;
  Operation operation;
  Loop loops[MAX_LOOPS];
  int loop_count;
  Vector micro_ops;
  uint64_t lap; /* When and where it was last put on chip. */
  uint32_t sram_index;
} Recording;

static Recording *unfinished;
/* The buffer fills as a ring, so what the last lap left beyond `sram_end` is still there. */
static uint64_t lap = 2;
static uint32_t sram_end;

void micro_ops_evict_all(void) {
  lap += 2; /* put_on_chip keeps only what this lap or the last one loaded. */
  sram_end = 0;
}

void micro_ops_abandon_recording(void) {
  if (unfinished) free(unfinished->micro_ops.items);
  free(unfinished);
  unfinished = NULL;
}

static Recording *being_recorded(const char *caller) {
  if (!unfinished) fail("%s was called outside VTAPushGEMMOp and VTAPushALUOp", caller);
  return unfinished;
}

void VTAUopLoopBegin(uint32_t extent, uint32_t dst_factor, uint32_t src_factor,
                     uint32_t wgt_factor) {
  Recording *recording = being_recorded(__func__);
  if (recording->micro_ops.count || recording->loop_count == MAX_LOOPS)
    fail("VTA has at most two loops, and both enclose all of an operation's micro-ops");
  recording->loops[recording->loop_count++] = (Loop){extent, dst_factor, src_factor, wgt_factor};
}

void VTAUopLoopEnd(void) { being_recorded(__func__); }

/* An index or step that the operation does not use may be anything, and is cut to fit. */
#define SET_IF(used, instruction, field, value) \
  SET(instruction, field, (used) ? (value) : LOW_BITS(field, value))

static bool reads_src(const Operation *operation) {
  return !operation->reset && !operation->use_imm;
}

static bool reads_wgt(const Operation *operation) {
  return !operation->reset && operation->mode == MODE_GEMM;
}

void VTAUopPush(uint32_t mode, uint32_t reset, uint32_t dst, uint32_t src, uint32_t wgt,
                uint32_t opcode, uint32_t use_imm, int32_t imm) {
  Recording *recording = being_recorded(__func__);
  size_t count = recording->micro_ops.count;
  Operation operation = {.mode = mode, .reset = reset != 0};
  if (mode == MODE_ALU && use_imm && imm != (int16_t)imm)
    fail("an immediate is %" PRId32 ", and holds %d to %d", imm, INT16_MIN, INT16_MAX);
  if (mode == MODE_ALU)
    operation = (Operation){mode, reset != 0, opcode, use_imm != 0, (uint16_t)imm};
  if (count && memcmp(&operation, &recording->operation, sizeof operation))
    fail("the micro-ops of one operation differ in their mode, reset, opcode or immediate");
  if (count == VTA_UOP_DEPTH)
    fail("an operation has more micro-ops than the %d that fit on chip", VTA_UOP_DEPTH);
  const uint32_t *earlier = recording->micro_ops.items;
  for (size_t back = 1; back <= SAFE_DISTANCE && back <= count; back++)
    if (LOW_BITS(UOP_DST, earlier[count - back] >> VTA_UOP_DST_LSB) == dst)
      fail("micro-ops %zu and %zu both write accumulator entry %" PRIu32
           ", which is too soon for the pipeline", count - back, count, dst);
  Instruction bits = {0};
  SET(&bits, UOP_DST, dst);
  SET_IF(reads_src(&operation), &bits, UOP_SRC, src);
  SET_IF(reads_wgt(&operation), &bits, UOP_WGT, wgt);
  recording->operation = operation;
  *(uint32_t *)vector_extend(&recording->micro_ops, 1, VTA_UOP_BYTES) = (uint32_t)bits.words[0];
}

static Recording *recorded(void **slot, int (*record)(void *), void *signature, int size) {
  if (size < 0 || size > MAX_SIGNATURE_BYTES) fail("an operation's signature has %d bytes", size);
  for (Recording *known = *slot; known; known = known->next)
    if (known->signature_bytes == size && (!size || !memcmp(known->signature, signature, size)))
      return known;
  if (unfinished) fail("an operation began while another was being recorded");
  Recording *recording = unfinished = calloc(1, sizeof *recording);
  if (!recording) fail("the server has no memory left for micro-ops");
  if (size) memcpy(recording->signature, signature, size);
  recording->signature_bytes = size;
  recording->loops[0].extent = recording->loops[1].extent = 1;
  if (record(signature)) fail("recording an operation's micro-ops failed");
  if (!recording->micro_ops.count) fail("an operation has no micro-ops");
  unfinished = NULL;
  recording->next = *slot;
  return *slot = recording;
}

static void put_on_chip(Recording *recording) {
  if (recording->lap == lap || (recording->lap == lap - 1 && recording->sram_index >= sram_end))
    return;
  uint32_t count = recording->micro_ops.count;
  if (sram_end + count > VTA_UOP_DEPTH) {
    lap++;
    sram_end = 0;
  }
  recording->lap = lap;
  recording->sram_index = sram_end;
  sram_end += count;
  queue_load_micro_ops(recording->micro_ops.items, count, recording->sram_index);
}

/* The fields that the GEMM and ALU formats both have. */
#define SET_LOOPS(FORMAT, added, recording, outer, inner)                                       \
  do {                                                                                          \
    bool has_src = reads_src(&(recording)->operation);                                          \
    SET(added, FORMAT##_RESET, (recording)->operation.reset);                                   \
    SET(added, FORMAT##_UOP_BGN, (recording)->sram_index);                                      \
    SET(added, FORMAT##_UOP_END, (recording)->sram_index + (recording)->micro_ops.count);       \
    SET(added, FORMAT##_ITER_OUT, (outer).extent);                                              \
    SET(added, FORMAT##_ITER_IN, (inner).extent);                                               \
    SET_IF((outer).extent > 1, added, FORMAT##_DST_FACTOR_OUT, (outer).dst);                    \
    SET_IF((inner).extent > 1, added, FORMAT##_DST_FACTOR_IN, (inner).dst);                     \
    SET_IF((outer).extent > 1 && has_src, added, FORMAT##_SRC_FACTOR_OUT, (outer).src);         \
    SET_IF((inner).extent > 1 && has_src, added, FORMAT##_SRC_FACTOR_IN, (inner).src);          \
  } while (0)

int VTAPushGEMMOp(void **slot, int (*record)(void *), void *signature, int size) {
  Recording *recording = recorded(slot, record, signature, size);
  put_on_chip(recording);
  Instruction *gemm = queue_add(STAGE_COMPUTE, VTA_OPCODE_GEMM);
  Loop outer = recording->loops[0], inner = recording->loops[1];
  bool has_wgt = reads_wgt(&recording->operation);
  SET_LOOPS(GEMM, gemm, recording, outer, inner);
  SET_IF(outer.extent > 1 && has_wgt, gemm, GEMM_WGT_FACTOR_OUT, outer.wgt);
  SET_IF(inner.extent > 1 && has_wgt, gemm, GEMM_WGT_FACTOR_IN, inner.wgt);
  queue_run_if_full();
  return 0;
}

int VTAPushALUOp(void **slot, int (*record)(void *), void *signature, int size) {
  Recording *recording = recorded(slot, record, signature, size);
  put_on_chip(recording);
  Instruction *alu = queue_add(STAGE_COMPUTE, VTA_OPCODE_ALU);
  bool single = recording->loop_count == 1; /* Unlike a GEMM's, it is the inner loop. */
  Loop outer = recording->loops[single ? 1 : 0], inner = recording->loops[single ? 0 : 1];
  SET_LOOPS(ALU, alu, recording, outer, inner);
  SET(alu, ALU_ALU_OPCODE, recording->operation.opcode);
  SET(alu, ALU_USE_IMM, recording->operation.use_imm);
  SET(alu, ALU_IMM, recording->operation.imm);
  queue_run_if_full();
  return 0;
}
