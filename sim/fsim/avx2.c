/* Kernels for x86-64 with AVX2. Products come from vpmaddwd on 16-bit operands, since the 8-bit
 * vpmaddubsw saturates at the int8 extremes. */
#include "core.h"

#if !defined(__x86_64__) || VTA_BLOCK < 8

const Kernels *avx2_kernels(void) { return NULL; }

#else

#include <cpuid.h>
#include <immintrin.h>

#include "gemm_plan.h"

#define TARGET __attribute__((target("avx2")))
#include "loops.h"

/* A weight is kept as strips of output columns. Within a strip come the pairs of input channels,
 * and for each pair the two values of every column: a vector holds eight columns. */
enum {
  VECTORS = VTA_BLOCK == 8 ? 1 : 2,
  STRIP = 8 * VECTORS,
  PAIRS = VTA_BLOCK / 2,
  TILE = 6, /* Points whose sums fit in the sixteen registers beside the operands. */
};

/* Weights are the bulk of what is loaded, and are seldom in the cache. */
enum { CACHE_LINE = 64, PREFETCH_BYTES = 1024 };

#define UNROLLED _Pragma("GCC unroll 8")

INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }
INLINE void store(void *to, __m256i value) { _mm256_storeu_si256(to, value); }

/* Eight columns by eight channels, from `from`, into four vectors that are a strip's row apart. */
INLINE void transpose_square(int16_t *to, const int8_t *from) {
  __m256i rows[4];
  UNROLLED for (int i = 0; i < 4; i++) {
    __m128i low = _mm_loadl_epi64((const void *)(from + i * VTA_BLOCK));
    __m128i high = _mm_loadl_epi64((const void *)(from + (i + 4) * VTA_BLOCK));
    rows[i] = _mm256_cvtepi8_epi16(_mm_unpacklo_epi64(low, high));
  }
  __m256i a = _mm256_unpacklo_epi32(rows[0], rows[1]), b = _mm256_unpacklo_epi32(rows[2], rows[3]);
  __m256i c = _mm256_unpackhi_epi32(rows[0], rows[1]), d = _mm256_unpackhi_epi32(rows[2], rows[3]);
  store(to, _mm256_unpacklo_epi64(a, b));
  store(to + 2 * STRIP, _mm256_unpackhi_epi64(a, b));
  store(to + 4 * STRIP, _mm256_unpacklo_epi64(c, d));
  store(to + 6 * STRIP, _mm256_unpackhi_epi64(c, d));
}

TARGET static void put_weights(void *entry, const int8_t *from, size_t entries) {
  for (int16_t *to = entry; entries--; to += WEIGHTS, from += WEIGHTS) {
    for (int at = 0; at < WEIGHTS; at += CACHE_LINE)
      __builtin_prefetch((const void *)((uintptr_t)from + PREFETCH_BYTES + at));
    for (int column = 0; column < VTA_BLOCK; column += 8) {
      int16_t *vector = to + column / STRIP * STRIP * VTA_BLOCK + column % STRIP * 2;
      for (int channel = 0; channel < VTA_BLOCK; channel += 8)
        transpose_square(vector + channel * STRIP, from + column * VTA_BLOCK + channel);
    }
  }
}

INLINE void narrow_strip(int8_t *to, const int32_t *from) {
  __m256i mask = _mm256_set1_epi32(0xFF);
  __m256i words = _mm256_packus_epi32(_mm256_and_si256(load(from), mask),
                                      _mm256_and_si256(load(from + STRIP - 8), mask));
  __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words, words),
                                              _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
  memcpy(to, &bytes, STRIP);
}

INLINE void narrow_entry(int8_t *to, const int32_t *from) {
  for (int i = 0; i < LANES; i += STRIP) narrow_strip(to + i, from + i);
}

/* Given intrinsics, the compiler regroups the additions and spills the sums. */
INLINE void multiply(__m256i *sums, __m256i inputs, __m256i weights) {
  __asm__ volatile("vpmaddwd %[weights], %[inputs], %[sums]"
                   : [sums] "=x"(*sums)
                   : [inputs] "x"(inputs), [weights] "x"(weights));
}

INLINE void multiply_add(__m256i *sums, __m256i inputs, __m256i weights) {
  __m256i products;
  __asm__ volatile(
      "vpmaddwd %[weights], %[inputs], %[products]\n\t"
      "vpaddd %[products], %[sums], %[sums]"
      : [sums] "+x"(*sums), [products] "=&x"(products)
      : [inputs] "x"(inputs), [weights] "x"(weights));
}

/* Adds one strip of one weight's products to the sums of `count` points, or starts the sums. */
INLINE void multiply_strip(__m256i sums[][VECTORS], int count, const int16_t *const inputs[],
                           ptrdiff_t offset, const int16_t *strip, bool start) {
  UNROLLED for (int pair = 0; pair < PAIRS; pair++) {
    __m256i weights[VECTORS];
    UNROLLED for (int v = 0; v < VECTORS; v++) weights[v] = load(strip + (pair * VECTORS + v) * 16);
    UNROLLED for (int p = 0; p < count; p++) {
      int32_t both;
      memcpy(&both, inputs[p] + offset + 2 * pair, sizeof both);
      UNROLLED for (int v = 0; v < VECTORS; v++) {
        if (start && pair == 0)
          multiply(&sums[p][v], _mm256_set1_epi32(both), weights[v]);
        else
          multiply_add(&sums[p][v], _mm256_set1_epi32(both), weights[v]);
      }
    }
  }
}

INLINE void add_strip(int32_t *to, const __m256i sums[VECTORS]) {
  UNROLLED for (int v = 0; v < VECTORS; v++)
    store(to + 8 * v, _mm256_add_epi32(load(to + 8 * v), sums[v]));
}

INLINE void multiply_entry(int32_t *sums, const int16_t *inputs, const int16_t *weights) {
  for (int row = 0; row < LANES; row += VTA_BLOCK) {
    for (int column = 0; column < VTA_BLOCK; column += STRIP) {
      __m256i products[1][VECTORS];
      multiply_strip(products, 1, &inputs, row, weights + column * VTA_BLOCK, true);
      add_strip(sums + row + column, products[0]);
    }
  }
}

/* The buffers, from where one step of a plan's remaining loops puts its offsets' origin. */
typedef struct {
  int32_t *acc;
  int8_t *out; /* NULL in a dialect with no out buffer. */
  const int16_t *inp, *wgt;
} Origin;

/* Sums are added to the buffer one after another, so two points may be the same. */
INLINE void multiply_tile(Origin origin, Group group, const Point *points, int count) {
  const int16_t *inputs[TILE];
  UNROLLED for (int p = 0; p < count; p++) inputs[p] = origin.inp + points[p].inp;
  for (int column = 0; column < VTA_BLOCK; column += STRIP) {
    __m256i sums[TILE][VECTORS];
    const int16_t *strips = origin.wgt + column * VTA_BLOCK;
    const Term *term = group.terms, *end = term + group.term_count;
    multiply_strip(sums, count, inputs, (int32_t)term->inp, strips + term->wgt, true);
    while (++term < end)
      multiply_strip(sums, count, inputs, (int32_t)term->inp, strips + term->wgt, false);
    UNROLLED for (int p = 0; p < count; p++)
      add_strip(origin.acc + points[p].acc + column, sums[p]);
  }
}

/* The arguments are copies, so that stores to the buffers do not force them to be read again. */
INLINE void multiply_group(Origin origin, Group group) {
  const Point *points = group.points, *end = points + group.point_count;
  for (; end - points >= TILE; points += TILE) multiply_tile(origin, group, points, TILE);
  for (; end - points >= 2; points += 2) multiply_tile(origin, group, points, 2);
  if (points < end) multiply_tile(origin, group, points, 1);
  if (!origin.out) return;
  for (points = group.points; points < end; points++)
    for (uint32_t at = points->acc; at < points->acc + VTA_BLOCK; at += STRIP)
      narrow_strip(origin.out + at, origin.acc + at);
}

TARGET static bool gemm(Fsim *sim, const Loop *loop) {
  const GemmPlan *plan = gemm_plan(sim, loop);
  if (!plan) return gemm_in_order(sim, loop);
  Buffers *buffers = &sim->buffers;
  for (uint32_t y = 0; y < plan->outer.count; y++) {
    for (uint32_t x = 0; x < plan->inner.count; x++) {
      Indices at = advance(advance((Indices){0, 0, 0}, plan->outer, y), plan->inner, x);
      Origin origin = {buffers->acc[at.dst], has_out_buffer(sim) ? buffers->out[at.dst] : NULL,
                       buffers->inp[at.src], buffers->wgt[at.wgt]};
      for (const Group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        multiply_group(origin, *group);
        if (!spend(sim, group->point_count / VTA_BATCH * group->term_count)) return false;
      }
    }
  }
  return true;
}

/* By hand, because zig's __builtin_cpu_supports misses AVX2 on some CPUs that have it. */
static bool cpu_has_avx2(void) {
  enum { SSE_AND_AVX_STATE = 6 };
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX)) return false;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & SSE_AND_AVX_STATE) != SSE_AND_AVX_STATE) return false;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

const Kernels *avx2_kernels(void) {
  static const Kernels kernels = {
      .name = "avx2", .put_weights = put_weights, .gemm = gemm, SHARED_KERNELS};
  return cpu_has_avx2() ? &kernels : NULL;
}

#endif
