/* Kernels for x86-64 with AVX-512 VNNI: the arithmetic of avx_vnni.c, in wider registers. */
#include "core.h"

#if HAS_X86_KERNELS

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni")))
typedef int8_t Operand;
enum { INPUT_BIAS = 128, VECTOR_BYTES = 64, TILE = 8 };

#include "tiles.h"

INLINE Vector multiply_add(Vector sums, Vector inputs, Vector weights) {
  __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  return sums;
}

const Kernels avx512_vnni_kernels = {TILED_KERNELS, .loops = &avx2_loops};

#endif
