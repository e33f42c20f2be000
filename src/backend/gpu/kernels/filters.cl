/* From KCRS to the order that direct convolution reads. */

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
    const int tap = peel(&slot, p.slot_taps);
    const int row_slot = slot / p.cols.slots, col_slot = slot % p.cols.slots;
    const int across = slot_taps(p.cols, col_slot), r = tap / across;
    w += group * p.group_stride + result * p.result_stride + source * p.source_stride;
    packed[item] = r < slot_taps(p.rows, row_slot) ? w[slot_tap(p.rows, row_slot, r) * p.cols.taps +
                                                       slot_tap(p.cols, col_slot, tap - r * across)]
                                                   : 0;
}
