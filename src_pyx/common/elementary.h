/* The exponential and the logarithm of a vector, to a few units in the last place. */
#ifndef LT_FAST_ELEMENTARY_H
#define LT_FAST_ELEMENTARY_H

#include "simd.h"

#define LN2_HIGH 0x1.62e42fee00000p-1 /* Short enough that its multiples are exact. */
#define LN2_LOW 0x1.a39ef35793c76p-33

/* Evaluates `result`, given that exp(x) = power * (1 + rest), for floats or doubles. */
#define from_exp_parts(argument, result) ({ \
    __auto_type x_ = (argument); \
    typedef __typeof__(x_[0] + 0) lane; \
    typedef __typeof__(_Generic(x_[0], float: (vhalfword){0}, double: (vword){0})) bits; \
    enum { WIDE = sizeof(lane) == 8 }; \
    /* Adding it leaves the biased exponent in the low bits. */ \
    const lane rounder = WIDE ? 0x1.8p52 + 1023 : 0x1.8p23 + 127; \
    __auto_type shifted = x_ * (lane)0x1.71547652b82fep0 + rounder; \
    __typeof__(x_) k = shifted - rounder, power = (__typeof__(x_))((bits)shifted << (WIDE ? 52 : 23)); \
    __typeof__(x_) r = x_ - k * (lane)(WIDE ? LN2_HIGH : 0x1.62e4p-1) \
                          - k * (lane)(WIDE ? LN2_LOW : 0x1.7f7d1cf79abcap-20); \
    __typeof__(x_) s = r * r, t = s * s, rest = TERMS(24, 120) + s * TERMS(720, 5040); \
    if (WIDE) rest += t * (TERMS(40320, 362880) + s * TERMS(3628800, 39916800) \
                           + t * (lane)(1. / 479001600)); \
    rest = (r + s * TERMS(2, 6)) + t * rest; \
    result; })
#define TERMS(even, odd) ((lane)(1. / even) + r * (lane)(1. / odd))

/* For x <= 88 in floats and 709 in doubles. Zero where it would be subnormal, and for NaN. */
#define vexp(x) from_exp_parts(x, (__typeof__(x_))( \
    (bits)(power * rest + power) & (bits)(x_ > (lane)(WIDE ? -708 : -86))))
/* exp(x) - 1, for |x| <= 86. */
#define vexpm1(x) from_exp_parts(x, power * rest + (power - 1))

/* For normal, positive x. */
static inline vdouble vlog(vdouble x) {
    /* x = 2^k m, with m from sqrt(1/2) to sqrt(2). */
    vword biased = ((vword)x + 0x00095f619980c433) >> 52;
    vdouble m = (vdouble)((vword)x - ((biased - 1023) << 52));
    vdouble k = (vdouble)(biased | 0x4330000000000000) - (0x1p52 + 1023);
    vdouble r = (m - 1) / (m + 1), s = r * r, series = s * (2. / 19) + 2. / 17;
    for (int odd = 15; odd > 0; odd -= 2) series = series * s + 2. / odd;
    return k * LN2_HIGH + (k * LN2_LOW + r * series);
}

#endif
