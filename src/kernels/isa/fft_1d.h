/* Complex FFTs of 8 to 64 points, a vector of channels at a time. A size is a product of two
 * radices of at most 8; each butterfly runs in registers, and every twiddle factor is a constant.
 */
#pragma once

#include "kernels/isa/butterflies.h"

enum { MAX_FFT = MAX_RADIX * MAX_RADIX };

/* With coprime radices, the index maps of Good and Thomas leave no twiddles between the stages. */
INLINE bool coprime(int a, int b)
{
    return (a % 2 || b % 2) && (a % 3 || b % 3) && (a % 5 || b % 5) && (a % 7 || b % 7);
}

/* Where output k1 of the first stage and k2 of the second belongs. */
INLINE int64_t output_index(int first, int second, int64_t k1, int64_t k2)
{
    int64_t steps = k2;
    FOR_UNROLLED (j, second)
        if (coprime(first, second) && (k1 + first * j) % second == k2)
            steps = j;
    return k1 + first * steps;
}

/* An array of complex vectors. Swapping re and im on both sides of an FFT inverts it, unscaled. */
typedef struct {
    float *re, *im;
} complex_array;

enum { COMPLEX_STRIDE = 2 * LINE };

/* Of first * second points, COMPLEX_STRIDE floats apart. `to` may be `from`. */
INLINE void fft_1d(int first, int second, complex_array from, complex_array to)
{
    const int n = first * second;
    cvec middle[MAX_FFT], in[MAX_RADIX], out[MAX_RADIX];
    FOR_UNROLLED (j2, second) {
        FOR_UNROLLED (j1, first) {
            const int64_t j = (j1 * second + j2 * (coprime(first, second) ? first : 1)) % n;
            in[j1] = (cvec){vec_load_once(from.re + j * COMPLEX_STRIDE),
                            vec_load_once(from.im + j * COMPLEX_STRIDE)};
        }
        dft(first, in, out);
        FOR_UNROLLED (k1, first)
            middle[k1 * second + j2] =
                coprime(first, second) ? out[k1] : twiddle(out[k1], k1 * j2, n);
    }
    FOR_UNROLLED (k1, first) {
        dft(second, middle + k1 * second, out);
        FOR_UNROLLED (k2, second) {
            vec_store(to.re + output_index(first, second, k1, k2) * COMPLEX_STRIDE, out[k2].re);
            vec_store(to.im + output_index(first, second, k1, k2) * COMPLEX_STRIDE, out[k2].im);
        }
    }
}

/* Each size, and its two radices. */
/* clang-format off */
#define FFT_SIZES(X)                                                                               \
    X(8, 8, 1)  X(12, 3, 4) X(14, 2, 7) X(16, 4, 4) X(18, 3, 6) X(20, 4, 5) X(24, 3, 8) X(28, 4, 7)\
    X(30, 5, 6) X(32, 4, 8) X(36, 6, 6) X(40, 5, 8) X(48, 6, 8) X(56, 7, 8) X(64, 8, 8)
/* clang-format on */

typedef void fft_function(complex_array from, complex_array to);

#define DECLARE_FFT(t, first, second) fft_function KERNEL(fft_##t);
FFT_SIZES(DECLARE_FFT)
