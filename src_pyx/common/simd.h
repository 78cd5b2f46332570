/* Vector types as wide as the target allows, and the few operations that C has no operator for.
   This is the only file that knows about instruction sets. */
#ifndef LT_FAST_SIMD_H
#define LT_FAST_SIMD_H

#if !defined(__GNUC__) && !defined(__clang__)
#error "lt_fast needs the vector types of GCC or Clang."
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(operation) _mm512_##operation##_ps
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(operation) _mm256_##operation##_ps
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define X86(operation) _mm_##operation##_ps
#else
#define VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes), aligned(4), may_alias))
typedef VECTOR(float, VECTOR_BYTES) vfloat;
typedef VECTOR(double, VECTOR_BYTES) vdouble;
typedef VECTOR(float, 16) qfloat; /* Four lanes on every target. */
typedef VECTOR(double, 32) qdouble;
enum { FLOAT_LANES = VECTOR_BYTES / 4, DOUBLE_LANES = VECTOR_BYTES / 8 };

#define splat(value) ((float)(value) - (vfloat){0})
#define positive_part(v) ((__typeof__(v))(((v) > 0) & (__typeof__((v) > 0))(v)))
#define clip_to_unit(v) (1 - positive_part(1 - positive_part(v)))
#define sum_four(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
/* Hides a function from the inliner: a large caller would take the registers that it needs. */
#define not_inlined(function) ({ __typeof__(&function) volatile hidden = function; hidden; })
#define lowest_bit(mask) __builtin_ctz(mask)
#define prefetch(address) __builtin_prefetch(address)

static inline float sum_floats(vfloat v) {
    union { vfloat whole; qfloat part[VECTOR_BYTES / 16]; } u = {v};
    for (int i = 1; i < VECTOR_BYTES / 16; i++) u.part[0] += u.part[i];
    return sum_four(u.part[0]);
}

static inline double sum_doubles(vdouble v) {
    union { vdouble whole; VECTOR(double, 16) part[VECTOR_BYTES / 16]; } u = {v};
    for (int i = 1; i < VECTOR_BYTES / 16; i++) u.part[0] += u.part[i];
    return u.part[0][0] + u.part[0][1];
}

#ifdef X86
#include <immintrin.h>
#define vmin(a, b) ((vfloat)X86(min)(a, b))
#define vmax(a, b) ((vfloat)X86(max)(a, b))
#if VECTOR_BYTES == 64
#define lanes_below(a, b) ((unsigned)_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ))
#else
#define lanes_below(a, b) ((unsigned)X86(movemask)((vfloat)((a) < (b))))
#endif
#else
typedef VECTOR(int, 16) vint;
static inline vfloat choose(vint mask, vfloat a, vfloat b) {
    return (vfloat)((mask & (vint)a) | (~mask & (vint)b));
}
static inline vfloat vmin(vfloat a, vfloat b) { return choose(a < b, a, b); }
static inline vfloat vmax(vfloat a, vfloat b) { return choose(a > b, a, b); }
static inline unsigned lanes_below(vfloat a, vfloat b) {
    vint bits = (a < b) & (vint){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#endif

#endif
