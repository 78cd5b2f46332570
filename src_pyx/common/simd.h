/* Vector types as wide as the target allows, and the few operations that C has no operator for.
   Only this file, masks.h and reals.h know about instruction sets. */
#ifndef LT_FAST_SIMD_H
#define LT_FAST_SIMD_H

#if !defined(__GNUC__) && !defined(__clang__)
#error "lt_fast needs the vector types of GCC or Clang."
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(operation) _mm512_##operation
#define INTEGERS __m512i
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(operation) _mm256_##operation
#define INTEGERS __m256i
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define X86(operation) _mm_##operation
#define INTEGERS __m128i
#else
#define VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes), aligned(1), may_alias))
typedef VECTOR(signed char, VECTOR_BYTES) vchar;
typedef VECTOR(unsigned char, VECTOR_BYTES) vbyte;
typedef VECTOR(short, VECTOR_BYTES) vshort;
typedef VECTOR(unsigned, VECTOR_BYTES) vhalfword;
typedef VECTOR(unsigned long long, VECTOR_BYTES) vword;
typedef VECTOR(float, VECTOR_BYTES) vfloat;
typedef VECTOR(double, VECTOR_BYTES) vdouble;
typedef VECTOR(float, 16) qfloat; /* Four lanes on every target. */
typedef VECTOR(double, 32) qdouble;
enum { FLOAT_LANES = VECTOR_BYTES / 4, DOUBLE_LANES = VECTOR_BYTES / 8 };

#define splat(value) ((float)(value) - (vfloat){0})
#define splat_double(value) ((double)(value) - (vdouble){0})
#define positive_part(v) ((__typeof__(v))(((v) > 0) & (__typeof__((v) > 0))(v)))
#define clip_to_unit(v) (1 - positive_part(1 - positive_part(v)))
#define sum_four(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
/* Hides a function from the inliner: a large caller would take the registers that it needs. */
#define not_inlined(function) ({ __typeof__(&function) volatile hidden = function; hidden; })
#define opaque_one() ({ volatile double one = 1; one; })
#define lowest_bit(mask) __builtin_ctzll(mask)
#define count_bits(word) __builtin_popcountll(word)
#define prefetch(address) __builtin_prefetch(address)
#define prefetch_to_second_level(address) __builtin_prefetch(address, 0, 2)
#ifdef __AVX2__ /* The x86-64 levels leave it out, though the few chips without it ignore it. */
#define prefetch_to_write(address) __asm__("prefetchw %0" : : "m"(*(const char *)(address)))
#else
#define prefetch_to_write(address) __builtin_prefetch(address, 1)
#endif

static inline qfloat to_quad(vfloat v) {
    union { vfloat whole; qfloat part[VECTOR_BYTES / 16]; } u = {v};
    for (int half = VECTOR_BYTES / 32; half; half /= 2)
        for (int i = 0; i < half; i++) u.part[i] += u.part[i + half];
    return u.part[0];
}

static inline float sum_floats(vfloat v) {
    qfloat quad = to_quad(v);
    return sum_four(quad);
}

static inline double sum_doubles(vdouble v) {
    union { vdouble whole; VECTOR(double, 16) part[VECTOR_BYTES / 16]; } u = {v};
    for (int half = VECTOR_BYTES / 32; half; half /= 2)
        for (int i = 0; i < half; i++) u.part[i] += u.part[i + half];
    return u.part[0][0] + u.part[0][1];
}

#define choose(mask, a, b) ((__typeof__(a))( \
    ((mask) & (__typeof__(mask))(a)) | (~(mask) & (__typeof__(mask))(b))))
#define if_number(x, a, b) choose((x) == (x), a, b)
#define if_above(x, limit, a, b) choose((x) > (double)(limit), a, b)
#define portable_min(a, b) choose((a) < (b), a, b)
#define portable_max(a, b) choose((a) > (b), a, b)

#ifdef X86
#include <immintrin.h>
#if VECTOR_BYTES == 16 /* SSE2 has no extremes of signed bytes. */
#define of_chars(which, a, b) portable_##which(a, b)
#else
#define of_chars(which, a, b) X86(which##_epi8)((INTEGERS)(a), (INTEGERS)(b))
#endif
#define extreme(which, a, b) _Generic((a)[0], \
    float: (vfloat)X86(which##_ps)((vfloat)(a), (vfloat)(b)), \
    double: (vdouble)X86(which##_pd)((vdouble)(a), (vdouble)(b)), \
    short: (vshort)X86(which##_epi16)((INTEGERS)(a), (INTEGERS)(b)), \
    signed char: (vchar)of_chars(which, a, b))
#if VECTOR_BYTES == 64
#define lanes_below(a, b) ((unsigned)_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ))
#else
#define lanes_below(a, b) ((unsigned)X86(movemask_ps)((vfloat)((a) < (b))))
#endif
#else
#define extreme(which, a, b) portable_##which(a, b)
static inline unsigned lanes_below(vfloat a, vfloat b) {
    VECTOR(int, 16) bits = (a < b) & (VECTOR(int, 16)){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#endif

#define vmin(a, b) extreme(min, a, b)
#define vmax(a, b) extreme(max, a, b)
#define lower_to(least, v) ((least) = vmin(least, v))
#define raise_to(largest, v) ((largest) = vmax(largest, v))

/* Keeps a product from being fused into the sum that uses it. */
static inline vdouble rounded(vdouble v) {
#if defined(X86)
    __asm__("" : "+v"(v));
#elif defined(__aarch64__)
    __asm__("" : "+w"(v));
#else
    __asm__("" : "+m"(v));
#endif
    return v;
}

static inline vdouble larger(vdouble a, vdouble b) { return vmax(a, b); }
static inline vdouble magnitude(vdouble v) { return (vdouble)((vword)v & ~(1ULL << 63)); }
static inline vdouble smaller(vdouble a, vdouble b) { return vmin(a, b); }

static inline vdouble doubles_from(const int *integers) {
    typedef VECTOR(int, VECTOR_BYTES / 2) half;
#if VECTOR_BYTES == 64 /* GCC would convert it in two halves. */
    return (vdouble)_mm512_cvtepi32_pd((__m256i) * (const half *)integers);
#else
    return __builtin_convertvector(*(const half *)integers, vdouble);
#endif
}

static inline double largest_double(vdouble v) {
    double lanes[DOUBLE_LANES];
    *(vdouble *)lanes = v;
    for (int half = DOUBLE_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] = lanes[i] > lanes[i + half] ? lanes[i] : lanes[i + half];
    return lanes[0];
}

#endif
