/* From KCRS to the order that direct convolution reads. */
#include "backend/gpu/kernels/shared/walk.cl"

DEVICE int slot_taps(walk_axis a, int slot)
{
    return (a.taps - 1 - slot) / a.tap_step + 1;
}

DEVICE int slot_tap(walk_axis a, int slot, int t)
{
    return a.transposed ? a.taps - 1 - slot - t * a.tap_step : t;
}

KERNEL(GROUP_THREADS) pack_filters(IN(w), OUT(packed), PARAMS(pack_params))
{
    LOCATE(w), LOCATE(packed);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    int slot = item;
    int group = peel(&slot, p.results);
    const int result = peel(&group, p.width), source = peel(&slot, p.sources);
    int tap = peel(&slot, p.slot_taps), step = 1;
    w += group * p.group_stride + result * p.result_stride + source * p.source_stride;
    FOR_AXES_BACKWARD(a)
    {
        const walk_axis axis = p.axes[a];
        const int own_slot = slot % axis.slots, taps = slot_taps(axis, own_slot);
        w += slot_tap(axis, own_slot, tap % taps) * step;
        slot /= axis.slots, tap /= taps, step *= axis.taps;
    }
    packed[item] = tap == 0 ? *w : 0;
}
