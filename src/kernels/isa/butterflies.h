/* Complex DFTs of up to 8 points that run in registers, a vector of transforms at a time. */
#pragma once

#include <math.h>

#include "kernels/isa/real.h"

enum { MAX_RADIX = 8 };

typedef struct {
    rvec re, im;
} cvec;

INLINE cvec complex_add(cvec a, cvec b)
{
    return (cvec){a.re + b.re, a.im + b.im};
}

INLINE cvec complex_sub(cvec a, cvec b)
{
    return (cvec){a.re - b.re, a.im - b.im};
}

INLINE real turn_cos(int64_t k, int64_t n)
{
    return (real)__builtin_cos(2 * M_PI * (double)k / (double)n);
}

INLINE real turn_sin(int64_t k, int64_t n)
{
    return (real)__builtin_sin(2 * M_PI * (double)k / (double)n);
}

/* z e^(-2 pi i k / n), for 0 <= k < n. */
INLINE cvec twiddle(cvec z, int64_t k, int64_t n)
{
    if (k == 0)
        return z;
    if (4 * k == n)
        return (cvec){z.im, -z.re};
    const real c = turn_cos(k, n), s = turn_sin(k, n);
    return (cvec){z.re * c + z.im * s, z.im * c - z.re * s};
}

/* For odd n. Inputs j and n - j share their cosines, and so do outputs k and n - k. */
INLINE void dft_odd(int n, const cvec *x, cvec *y)
{
    cvec sums[MAX_RADIX / 2], differences[MAX_RADIX / 2];
    y[0] = x[0];
    FOR_UNROLLED (j, n / 2) {
        sums[j] = complex_add(x[j + 1], x[n - 1 - j]);
        differences[j] = complex_sub(x[j + 1], x[n - 1 - j]);
        y[0] = complex_add(y[0], sums[j]);
    }
    FOR_UNROLLED (k, n / 2) {
        cvec even = x[0], odd = {{0}, {0}};
        FOR_UNROLLED (j, n / 2) {
            const real c = turn_cos((j + 1) * (k + 1), n), s = turn_sin((j + 1) * (k + 1), n);
            const cvec term = {differences[j].im * s, differences[j].re * -s};
            even = complex_add(even, (cvec){sums[j].re * c, sums[j].im * c});
            odd = j == 0 ? term : complex_add(odd, term);
        }
        y[k + 1] = complex_add(even, odd);
        y[n - 1 - k] = complex_sub(even, odd);
    }
}

/* For n of 1 to 5, or 7. */
INLINE void dft_basic(int n, const cvec *x, cvec *y)
{
    if (n % 2) {
        dft_odd(n, x, y);
    } else if (n == 2) {
        y[0] = complex_add(x[0], x[1]);
        y[1] = complex_sub(x[0], x[1]);
    } else {
        const cvec sum02 = complex_add(x[0], x[2]), sum13 = complex_add(x[1], x[3]);
        const cvec difference02 = complex_sub(x[0], x[2]),
                   turned13 = twiddle(complex_sub(x[1], x[3]), 1, 4);
        y[0] = complex_add(sum02, sum13);
        y[1] = complex_add(difference02, turned13);
        y[2] = complex_sub(sum02, sum13);
        y[3] = complex_sub(difference02, turned13);
    }
}

/* For n of at most MAX_RADIX. */
INLINE void dft(int n, const cvec *x, cvec *y)
{
    if (n != 6 && n != 8) {
        dft_basic(n, x, y);
        return;
    }
    cvec halves[2][MAX_RADIX / 2], spectra[2][MAX_RADIX / 2];
    FOR_UNROLLED (i, n)
        halves[i % 2][i / 2] = x[i];
    dft_basic(n / 2, halves[0], spectra[0]);
    dft_basic(n / 2, halves[1], spectra[1]);
    FOR_UNROLLED (k, n / 2) {
        const cvec turned = twiddle(spectra[1][k], k, n);
        y[k] = complex_add(spectra[0][k], turned);
        y[k + n / 2] = complex_sub(spectra[0][k], turned);
    }
}
