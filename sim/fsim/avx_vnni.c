/* Kernels for x86-64 with AVX-VNNI. vpdpbusd multiplies bytes and never saturates, but it takes
 * one operand unsigned, so inputs are biased. */
#include "core.h"

#if HAS_X86_KERNELS

#define TARGET __attribute__((target("avx2,avxvnni")))
typedef int8_t Operand;
enum { INPUT_BIAS = 128, VECTOR_BYTES = 32, TILE = 6 };

#include "tiles.h"

/* Without the prefix this is AVX-512's encoding, which a CPU with AVX-VNNI may lack. */
INLINE Vector multiply_add(Vector sums, Vector inputs, Vector weights) {
  __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
  return sums;
}

const Kernels avx_vnni_kernels = {TILED_KERNELS, .loops = &avx2_loops};

#endif
