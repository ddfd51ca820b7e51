/* Kernels in plain C. They run micro-ops strictly in order, and so define the right answer. */

/* The loop hint below does not suit every shape and CPU. This comes first because the compiler
 * reports that against the functions of loops.h. */
#pragma clang diagnostic ignored "-Wpass-failed"

#define TARGET
#include "loops.h"

INLINE void multiply_entry(int32_t *sums, const int16_t *inputs, const int16_t *weights) {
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

INLINE void narrow_entry(int8_t *to, const int32_t *from) {
  int8_t low_bytes[LANES];
  for (int i = 0; i < LANES; i++) low_bytes[i] = (int8_t)from[i];
  memcpy(to, low_bytes, sizeof low_bytes);
}

static void put_weights(void *to, const int8_t *from, size_t entries) {
  widen(to, from, entries * WEIGHTS);
}

const Kernels *portable_kernels(void) {
  static const Kernels kernels = {
      .name = "portable", .put_weights = put_weights, .gemm = gemm_in_order, SHARED_KERNELS};
  return &kernels;
}
