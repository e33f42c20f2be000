/* Resampling in NDHWC, a thread to each result. Gradients take the transposed tables. */
#include "backend/gpu/kernels/resample_params.h"

KERNEL(GROUP_THREADS) resample(IN(from), IN(tables), OUT(to), PARAMS(resample_params))
{
    LOCATE(from), LOCATE(tables), LOCATE(to);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    const GLOBAL int *numbers = (const GLOBAL int *)tables;
    int image = item, first[3], end[3];
    const int channel = peel(&image, p.channels);
    bool has_taps = true;
    FOR_UNROLLED (back, 3) {
        const int start = p.axes[2 - back].starts + peel(&image, p.axes[2 - back].out);
        first[2 - back] = numbers[start];
        end[2 - back] = numbers[start + 1];
        has_taps = has_taps && first[2 - back] < end[2 - back];
    }
    float sum = 0;
    for (int i = first[0]; i < end[0]; i++) {
        const int plane = image * p.axes[0].in + numbers[p.axes[0].sources + i];
        for (int j = first[1]; j < end[1]; j++) {
            const int row = (plane * p.axes[1].in + numbers[p.axes[1].sources + j]) * p.axes[2].in;
            float line = 0;
            for (int k = first[2]; k < end[2]; k++)
                line += tables[p.axes[2].weights + k] *
                        from[(row + numbers[p.axes[2].sources + k]) * p.channels.value + channel];
            sum += tables[p.axes[0].weights + i] * tables[p.axes[1].weights + j] * line;
        }
    }
    to[item] = has_taps ? sum : p.fill;
}
