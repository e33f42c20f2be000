/* Sums and maxima over threads, all of which must make the call. `exchange` has a float for each
 * thread of the group, and `warps` for each warp. */

enum { SUM, LARGEST };

DEVICE float over_warp(int kind, float value, LOCAL float *exchange)
{
    FOR_UNROLLED (step, 5) {
        const float other = shuffle_xor(value, WARP / 2 >> step, exchange);
        value = kind == SUM ? value + other : fmax(value, other);
    }
    return value;
}

/* Every thread gets the result. */
DEVICE float over_group(int kind, float value, LOCAL float *exchange, LOCAL float *warps)
{
    value = over_warp(kind, value, exchange);
    if (THREAD % WARP == 0)
        warps[THREAD / WARP] = value;
    BARRIER();
    value = warps[0];
    FOR_UNROLLED (i, GROUP_THREADS / WARP - 1)
        value = kind == SUM ? value + warps[i + 1] : fmax(value, warps[i + 1]);
    return value;
}
