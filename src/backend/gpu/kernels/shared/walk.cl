enum { PLANES, ROWS, COLS };

#define FOR_AXES_BACKWARD(a) _Pragma("unroll") for (int a = COLS; a >= PLANES; a--)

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

/* One phase of all the axes. */
typedef struct {
    walk along[WALK_AXES];
    int taps, slot;
} phase;

DEVICE phase phase_of(const walk_axis axes[WALK_AXES], int number)
{
    phase f;
    FOR_AXES_BACKWARD(a)
    f.along[a] = walk_of(axes[a], peel(&number, axes[a].phases));
    f.taps = 1, f.slot = 0;
    FOR_UNROLLED (a, WALK_AXES) {
        f.taps *= f.along[a].taps;
        f.slot = f.slot * axes[a].slots + f.along[a].slot;
    }
    return f;
}
