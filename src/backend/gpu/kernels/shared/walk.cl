/* One phase of an axis. Result dst + i * phases is the sum, over t under `taps`, of
 * source[src + i * src_step + t * src_tap] times tap t of the packed filters' `slot`. */
typedef struct {
    int taps, slot, dst, src, src_step, src_tap;
} walk;

DEVICE walk walk_of(walk_axis a, int phase)
{
    walk w = {a.taps, 0, phase, -a.pad, a.src_step, a.src_tap};
    if (a.transposed) {
        /* Taps are taken from the last to the first, so that the source is read forward. */
        int last = a.taps - 1;
        while (a.taps - last <= a.slots && (phase + a.pad - last * a.dilation) % a.stride != 0)
            last--;
        const bool met = a.taps - last <= a.slots;
        w.taps = met ? last / a.tap_step + 1 : 0;
        w.slot = met ? a.taps - 1 - last : 0;
        w.src = (phase + a.pad - last * a.dilation) / a.stride;
    }
    return w;
}
