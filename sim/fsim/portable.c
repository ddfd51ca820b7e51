/* Kernels in plain C. They multiply strictly in order, and so define the right answer. */

/* The loop hint below does not suit every shape and CPU. This comes first because the compiler
 * reports that against the functions of loops.h. */
#pragma clang diagnostic ignored "-Wpass-failed"

#define TARGET
#include "loops.h"

INLINE void multiply_entry(Buffers *buffers, Indices at) {
  int32_t *sums = buffers->acc[at.dst];
  const int16_t *inputs = buffers->inp + at.src * LANES, *weights = buffers->wgt + at.wgt * WEIGHTS;
  for (int row = 0; row < VTA_BATCH; row++, inputs += VTA_BLOCK, sums += VTA_BLOCK) {
    for (int column = 0; column < VTA_BLOCK; column++) {
      int32_t sum = 0;
      /* Left as a loop, this becomes a vector dot product. Unrolled first, it stays scalar. */
#pragma clang loop unroll(disable) vectorize_width(8) interleave_count(2)
      for (int k = 0; k < VTA_BLOCK; k++) sum += inputs[k] * weights[column * VTA_BLOCK + k];
      sums[column] = apply(ALU_ADD, sums[column], sum);
    }
  }
}

static bool gemm(Fsim *sim, const Loop *loop) {
  Context context = context_of(sim);
  context.multiply_entry = multiply_entry; /* The same function, but now the compiler knows it. */
  return walk(sim, *loop, gemm_step, context);
}

INLINE void widen(int16_t *restrict to, const int8_t *restrict from, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = from[i];
}

static void put_inputs(void *to, const int8_t *from, size_t entries) {
  widen(to, from, entries * LANES);
}

static void put_weights(void *to, const int8_t *from, size_t entries) {
  widen(to, from, entries * WEIGHTS);
}

const Kernels portable_kernels = {.operand_bytes = sizeof(int16_t),
                                  .put_inputs = put_inputs,
                                  .put_weights = put_weights,
                                  .multiply_entry = multiply_entry,
                                  .loops = &(const Loops){.gemm = gemm, SHARED_LOOPS}};
