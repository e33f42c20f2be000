#include "kernels/isa/fft_1d.h"

#define DEFINE_FFT(t, first, second)                           \
    void KERNEL(fft_##t)(complex_array from, complex_array to) \
    {                                                          \
        fft_1d(first, second, from, to);                       \
    }

FFT_SIZES(DEFINE_FFT)
