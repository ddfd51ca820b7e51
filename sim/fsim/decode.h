/* Instructions and micro-ops, read through the generated field positions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "vta_isa.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "VTA's memory is little-endian");

typedef struct {
  uint64_t words[2];
} Instruction;

/* No field straddles the two words. */
#define BITS(word, lsb, width) ((uint32_t)(((word) >> (lsb)) & ((1ull << (width)) - 1)))
#define FIELD(insn, name) \
  BITS((insn)->words[VTA_##name##_LSB / 64], VTA_##name##_LSB % 64, VTA_##name##_BITS)
#define UOP_FIELD(uop, name) BITS(uop, VTA_UOP_##name##_LSB, VTA_UOP_##name##_BITS)

typedef enum { LOAD_QUEUE, COMPUTE_QUEUE, STORE_QUEUE, QUEUES } QueueId;

static inline QueueId queue_of(const Instruction *insn) {
  uint32_t opcode = FIELD(insn, COMMON_OPCODE), memory = FIELD(insn, MEM_MEMORY_TYPE);
  if (opcode == VTA_OPCODE_STORE) return STORE_QUEUE;
  bool operand = memory == VTA_MEMORY_INP || memory == VTA_MEMORY_WGT;
  return opcode == VTA_OPCODE_LOAD && operand ? LOAD_QUEUE : COMPUTE_QUEUE;
}

/* `flag` is POP or PUSH. Load has no previous queue and store no next, whatever the bits say. */
#define TO_PREV(id, insn, flag) ((id) != LOAD_QUEUE && FIELD(insn, COMMON_##flag##_PREV))
#define TO_NEXT(id, insn, flag) ((id) != STORE_QUEUE && FIELD(insn, COMMON_##flag##_NEXT))

/* Entries of the three buffers that a micro-op names, or steps through them. */
typedef struct {
  uint32_t dst, src, wgt;
} Indices;

static inline Indices decode_uop(uint32_t uop) {
  return (Indices){UOP_FIELD(uop, DST), UOP_FIELD(uop, SRC), UOP_FIELD(uop, WGT)};
}

typedef struct {
  uint32_t count;
  Indices factor;
} Axis;

static inline Indices advance(Indices at, Axis axis, uint32_t steps) {
  return (Indices){at.dst + steps * axis.factor.dst, at.src + steps * axis.factor.src,
                   at.wgt + steps * axis.factor.wgt};
}

/* The loop nest of a GEMM or ALU instruction. The micro-ops are innermost. */
typedef struct {
  Axis outer, inner;
  uint32_t uop_begin, uop_count;
} Loop;
