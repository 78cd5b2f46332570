/* Operations that take vectors of floats and of doubles alike. */
#ifndef LT_FAST_REALS_H
#define LT_FAST_REALS_H

#include "masks.h"

#define for_lanes(v, of_floats, of_doubles) _Generic((v)[0], float: of_floats, double: of_doubles)
#define if_below(x, limit, a, b) choose((x) < (limit), a, b)
#define sum_lanes(v) for_lanes(v, sum_floats, sum_doubles)(v)
#define largest_lane(v) for_lanes(v, largest_float, largest_double)(v)

/* The first `count` lanes of a, and the others of b. */
#define first_lanes(count, a, b) if_below( \
    *(const __typeof__(a) *)for_lanes(a, FLOAT_STEPS, DOUBLE_STEPS), (__typeof__((a)[0]))(count), a, b)
static const float FLOAT_STEPS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
static const double DOUBLE_STEPS[] = {0, 1, 2, 3, 4, 5, 6, 7};

static inline float largest_float(vfloat v) {
    union { vfloat whole; qfloat part[VECTOR_BYTES / 16]; } u = {v};
    for (int half = VECTOR_BYTES / 32; half; half /= 2)
        for (int i = 0; i < half; i++) u.part[i] = portable_max(u.part[i], u.part[i + half]);
    qfloat quad = u.part[0];
    float even = quad[0] > quad[2] ? quad[0] : quad[2], odd = quad[1] > quad[3] ? quad[1] : quad[3];
    return even > odd ? even : odd;
}

#ifdef X86
#define square_root(v) for_lanes(v, X86(sqrt_ps)((vfloat)(v)), X86(sqrt_pd)((vdouble)(v)))
#else
#define square_root(v) ({ __auto_type roots = (v); \
    for (unsigned i = 0; i < sizeof roots / sizeof roots[0]; i++) \
        roots[i] = for_lanes(roots, __builtin_sqrtf(roots[i]), __builtin_sqrt(roots[i])); \
    roots; })
#endif

/* Bit i is set where v[i] is not zero. */
#if VECTOR_BYTES == 64
#define nonzero_lanes(v) ((uint64_t)for_lanes(v, \
    _mm512_cmpneq_ps_mask((vfloat)(v), splat(0)), _mm512_cmpneq_pd_mask((vdouble)(v), splat_double(0))))
#elif defined(X86)
#define nonzero_lanes(v) ((uint64_t)for_lanes(v, \
    X86(movemask_ps)((vfloat)((v) != 0)), X86(movemask_pd)((vdouble)((v) != 0))))
#else
#define nonzero_lanes(v) ({ uint64_t mask = 0; \
    for (unsigned i = 0; i < sizeof(v) / sizeof(v)[0]; i++) mask |= ((v)[i] != 0) << i; \
    mask; })
#endif

static inline void store_float_sums(float *out, const vfloat *four) {
    *(qfloat *)out = sums_of_four(four[0], four[1], four[2], four[3]);
}

static inline void store_double_sums(double *out, const vdouble *four) {
    for (int i = 0; i < 4; i += 2) {
#ifdef X86
        typedef VECTOR(double, 16) pair;
        union { vdouble whole; pair part[VECTOR_BYTES / 16]; } u = {
            X86(unpacklo_pd)(four[i], four[i + 1]) + X86(unpackhi_pd)(four[i], four[i + 1])};
        for (int half = VECTOR_BYTES / 32; half; half /= 2)
            for (int j = 0; j < half; j++) u.part[j] += u.part[j + half];
        *(pair *)(out + i) = u.part[0];
#else
        out[i] = sum_doubles(four[i]), out[i + 1] = sum_doubles(four[i + 1]);
#endif
    }
}

#define store_four_sums(out, four) for_lanes(out, store_float_sums, store_double_sums)(out, four)

#endif
