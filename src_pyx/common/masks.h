/* Vector lanes chosen by the bits of an integer, lowest bit first, and the reverse. */
#ifndef LT_FAST_MASKS_H
#define LT_FAST_MASKS_H

#include <stddef.h>
#include <stdint.h>

#include "simd.h"

#define LOW_BITS 0x0101010101010101ULL
#define count_unequal(counts, v, byte) ((counts) - (vbyte)((v) != (unsigned char)(byte)))

#if VECTOR_BYTES == 64
/* With intrinsics GCC loads each mask through a general register, and copies each sum twice. */
static inline __mmask16 lanes_at(const uint64_t *bits, ptrdiff_t vector) {
    __mmask16 mask;
    __asm__("kmovw %1, %0" : "=k"(mask) : "m"(((const char(*)[2])bits)[vector]));
    return mask;
}

static inline vfloat add_where(const uint64_t *bits, ptrdiff_t i, vfloat total, vfloat v) {
    __asm__("vaddps %2, %0, %0%{%1%}" : "+v"(total) : "Yk"(lanes_at(bits, i)), "v"(v));
    return total;
}

#define scale_where(bits, i, v, by) ((vfloat)_mm512_mask_mul_ps(v, lanes_at(bits, i), v, by))

static inline uint64_t unequal_bits(vbyte v, unsigned char byte) {
    return _mm512_cmpneq_epi8_mask((__m512i)v, _mm512_set1_epi8(byte));
}

static inline void count_where(uint64_t bits, unsigned char *counts) {
    *(vbyte *)counts -= (vbyte)_mm512_movm_epi8(bits);
}
#else
typedef VECTOR(int, VECTOR_BYTES) vint;

#define LANES_4(b) -((b) & 1), -((b) >> 1 & 1), -((b) >> 2 & 1), -((b) >> 3 & 1)
#define ROW(b) {LANES_4(b), LANES_4((b) >> 4)}
#define ROWS_4(b) ROW(b), ROW((b) + 1), ROW((b) + 2), ROW((b) + 3)
#define ROWS_16(b) ROWS_4(b), ROWS_4((b) + 4), ROWS_4((b) + 8), ROWS_4((b) + 12)
#define ROWS_64(b) ROWS_16(b), ROWS_16((b) + 16), ROWS_16((b) + 32), ROWS_16((b) + 48)
static const int LANES_OF_BYTE[256][8] __attribute__((aligned(32))) = {
    ROWS_64(0), ROWS_64(64), ROWS_64(128), ROWS_64(192)};

static inline vint lanes_at(const uint64_t *bits, ptrdiff_t vector) {
    size_t first = vector * FLOAT_LANES;
    return *(const vint *)&LANES_OF_BYTE[((const unsigned char *)bits)[first / 8]][first % 8];
}

#define add_where(bits, i, total, v) ((total) + (vfloat)(lanes_at(bits, i) & (vint)(v)))
#define scale_where(bits, i, v, by) choose(lanes_at(bits, i), (v) * (by), v)

static inline uint64_t unequal_bits(vbyte v, unsigned char byte) {
#ifdef X86
    return (uint32_t)X86(movemask_epi8)((INTEGERS)(v != byte));
#else
    VECTOR(uint64_t, 16) halves = (VECTOR(uint64_t, 16))(v != byte) & LOW_BITS;
    halves = halves * 0x0102040810204080ULL >> 56;
    return halves[0] | halves[1] << 8;
#endif
}

static inline void count_where(uint64_t bits, unsigned char *counts) {
    for (int i = 0; i < 64 / VECTOR_BYTES; i++) {
        /* Each byte of bits is copied eight times, and each copy keeps one bit. */
#if VECTOR_BYTES == 32
        vword places = (vword){0, LOW_BITS, 2 * LOW_BITS, 3 * LOW_BITS} + 4 * i * LOW_BITS;
        vword copies = (vword)_mm256_shuffle_epi8(_mm256_set1_epi64x(bits), (__m256i)places);
#else
        vword copies = {(bits >> 16 * i & 255) * LOW_BITS, (bits >> (16 * i + 8) & 255) * LOW_BITS};
#endif
        vword own_bits = (vword){0} + 0x8040201008040201ULL;
        ((vbyte *)counts)[i] -= (vbyte)((vbyte)(copies & own_bits) == (vbyte)own_bits);
    }
}
#endif

/* The lane sums of four vectors. */
static inline qfloat sums_of_four(vfloat a, vfloat b, vfloat c, vfloat d) {
#ifdef X86
    vfloat ab = X86(unpacklo_ps)(a, b) + X86(unpackhi_ps)(a, b);
    vfloat cd = X86(unpacklo_ps)(c, d) + X86(unpackhi_ps)(c, d);
    return to_quad(X86(shuffle_ps)(ab, cd, 0x44) + X86(shuffle_ps)(ab, cd, 0xEE));
#else
    return (qfloat){sum_floats(a), sum_floats(b), sum_floats(c), sum_floats(d)};
#endif
}

#define lane_of(v, i) ((v)[i])
#define if_lane_positive(v, i, a, b) choose(splat((v)[i]) > 0, a, b)

static inline unsigned four_above(qfloat v, float limit) {
#ifdef X86
    return _mm_movemask_ps((__m128)(v > limit));
#else
    return lanes_below(splat(limit), v);
#endif
}

#endif
