/* The transforms of Winograd's F(OUTPUTS x OUTPUTS, TAPS x TAPS). A thread keeps one channel of one
 * tile in registers, and its neighbours take the next channels. The matrices come as constants, so
 * their zeros cost nothing. The weight gradient uses the transposes of the forward pass's. */
#include "backend/gpu/kernels/shared/tiles.cl"

#define SIZE (OUTPUTS + TAPS - 1)

enum { DATA, FILTER, OUTPUT };

DEVICE int side_of(int matrix)
{
    return matrix == DATA ? SIZE : matrix == FILTER ? TAPS : OUTPUTS;
}

DEVICE float coefficient(int matrix, int point, int pixel)
{
    const float matrices[3][SIZE][SIZE] = MATRICES;
    return matrices[matrix][point][pixel];
}

/* Adding to minus zero changes no value, so the compiler may drop that addition. */
DEVICE float to_point(int matrix, int point, const float *pixels, int step)
{
    float sum = -0.0F;
    FOR_UNROLLED (i, SIZE)
        if (i < side_of(matrix) && coefficient(matrix, point, i) != 0)
            sum += coefficient(matrix, point, i) * pixels[i * step];
    return sum;
}

DEVICE float to_pixel(int matrix, int pixel, const float *points, int step)
{
    float sum = -0.0F;
    FOR_UNROLLED (i, SIZE)
        if (coefficient(matrix, i, pixel) != 0)
            sum += coefficient(matrix, i, pixel) * points[i * step];
    return sum;
}

DEVICE void spread(int matrix, tile_params p, int item, const GLOBAL float *pixels,
                   GLOBAL float *points)
{
    if (item >= p.items)
        return;
    const tile t = tile_of(p, item);
    float line[SIZE], rows[SIZE * SIZE];
    FOR_UNROLLED (i, SIZE) {
        if (i < side_of(matrix)) {
            FOR_UNROLLED (j, SIZE)
                line[j] = j < side_of(matrix) ? read_pixel(p, t, i, j, pixels) : 0;
            FOR_UNROLLED (v, SIZE)
                rows[i * SIZE + v] = to_point(matrix, v, line, 1);
        }
    }
    FOR_UNROLLED (u, SIZE)
        FOR_UNROLLED (v, SIZE)
            points[(u * SIZE + v) * p.point_stride + item] = to_point(matrix, u, rows + v, SIZE);
}

DEVICE void collect(int matrix, tile_params p, int item, const GLOBAL float *points,
                    const GLOBAL float *bias, GLOBAL float *pixels)
{
    if (item >= p.items)
        return;
    const tile t = tile_of(p, item);
    const float shift = bias ? bias[t.channel] : 0;
    float line[SIZE], rows[SIZE * SIZE];
    FOR_UNROLLED (u, SIZE) {
        FOR_UNROLLED (v, SIZE)
            line[v] = points[(u * SIZE + v) * p.point_stride + item];
        FOR_UNROLLED (j, SIZE)
            if (j < side_of(matrix))
                rows[u * SIZE + j] = to_pixel(matrix, j, line, 1);
    }
    FOR_UNROLLED (i, SIZE)
        FOR_UNROLLED (j, SIZE)
            if (i < side_of(matrix) && j < side_of(matrix))
                write_pixel(p, t, i, j, to_pixel(matrix, i, rows + j, SIZE) + shift, pixels);
}

KERNEL(GROUP_THREADS) transform_data(IN(pixels), OUT(points), PARAMS(tile_params))
{
    spread(DATA, p, GROUP_X * GROUP_THREADS + THREAD, LOCATE(pixels), LOCATE(points));
}

KERNEL(GROUP_THREADS) transform_filter(IN(pixels), OUT(points), PARAMS(tile_params))
{
    spread(FILTER, p, GROUP_X * GROUP_THREADS + THREAD, LOCATE(pixels), LOCATE(points));
}

KERNEL(GROUP_THREADS) transform_gradient(IN(pixels), OUT(points), PARAMS(tile_params))
{
    spread(OUTPUT, p, GROUP_X * GROUP_THREADS + THREAD, LOCATE(pixels), LOCATE(points));
}

KERNEL(GROUP_THREADS) restore_output(IN(points), IN(bias), OUT(pixels), PARAMS(tile_params))
{
    collect(OUTPUT, p, GROUP_X * GROUP_THREADS + THREAD, LOCATE(points), LOCATE(bias),
            LOCATE(pixels));
}

KERNEL(GROUP_THREADS) restore_weights(IN(points), IN(bias), OUT(pixels), PARAMS(tile_params))
{
    collect(FILTER, p, GROUP_X * GROUP_THREADS + THREAD, LOCATE(points), LOCATE(bias),
            LOCATE(pixels));
}
