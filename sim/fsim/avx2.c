/* Kernels for x86-64 with AVX2. Products come from vpmaddwd on 16-bit operands, since the 8-bit
 * vpmaddubsw saturates at the int8 extremes. */
#include "core.h"

#if HAS_X86_KERNELS

#define TARGET __attribute__((target("avx2")))
typedef int16_t Operand;
enum { INPUT_BIAS = 0, VECTOR_BYTES = 32, TILE = 6 };

#include "loops.h"
#include "tiles.h"

INLINE Vector multiply_add(Vector sums, Vector inputs, Vector weights) {
  Vector products;
  __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(products) : "x"(inputs), "x"(weights));
  sums += products;
  /* Otherwise the compiler regroups the additions and spills the sums. */
  __asm__ volatile("" : "+x"(sums));
  return sums;
}

INLINE void narrow_points(Buffers *buffers, uint32_t origin, Group group) {
  for (uint32_t p = 0; p < group.point_count; p += VTA_BATCH) {
    uint32_t entry = origin + group.points[p].acc / LANES;
    narrow_entry(buffers->out[entry], buffers->acc[entry]);
  }
}

TARGET static bool gemm(Fsim *sim, const Loop *loop) {
  const GemmPlan *plan = gemm_plan(sim, loop);
  if (!plan) return walk(sim, *loop, gemm_step, context_of(sim));
  for (uint32_t y = 0; y < plan->outer.count; y++) {
    for (uint32_t x = 0; x < plan->inner.count; x++) {
      Indices at = advance(advance((Indices){0, 0, 0}, plan->outer, y), plan->inner, x);
      for (const Group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        sim->kernels->multiply_group(&sim->buffers, at, group);
        if (has_out_buffer(sim)) narrow_points(&sim->buffers, at.dst, *group);
        if (!spend(sim, group->point_count / VTA_BATCH * group->term_count)) return false;
      }
    }
  }
  return true;
}

/* The VNNI kernels use these too: they would gain little from their own, and build for longer. */
const Loops avx2_loops = {.gemm = gemm, SHARED_LOOPS};
const Kernels avx2_kernels = {TILED_KERNELS, .loops = &avx2_loops};

#endif
