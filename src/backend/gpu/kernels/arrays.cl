/* Whole-array operations. A thread loads all its values before it stores any, because the arrays
 * may be the same, and the compiler could not overlap the loads otherwise. */
#include "backend/gpu/kernels/shared/activations.cl"

KERNEL(GROUP_THREADS) fill(OUT(to), PARAMS(array_params))
{
    LOCATE(to);
    FOR_ITEMS (j, p.count)
        to[ITEM(j)] = p.value;
}

/* y = f(x + addend), where the addend is optional. */
KERNEL(GROUP_THREADS) activate(INOUT(x), INOUT(addend), INOUT(y), PARAMS(array_params))
{
    LOCATE(x), LOCATE(addend), LOCATE(y);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.count)
        values[j] = addend ? x[ITEM(j)] + addend[ITEM(j)] : x[ITEM(j)];
    FOR_ITEMS (j, p.count)
        y[ITEM(j)] = activated(p.kind, p.alpha, p.beta, values[j]);
}

KERNEL(GROUP_THREADS) activate_backward(IN(at), INOUT(dy), INOUT(dx), PARAMS(array_params))
{
    LOCATE(at), LOCATE(dy), LOCATE(dx);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.count)
        values[j] = derived(p.kind, p.alpha, p.beta, at[ITEM(j)], dy[ITEM(j)]);
    FOR_ITEMS (j, p.count)
        dx[ITEM(j)] = values[j];
}

/* The grid is tiles across, by tiles down, by matrices. */
KERNEL(GROUP_THREADS) transpose(IN(from), OUT(to), PARAMS(transpose_params))
{
    SHARED float cells[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    LOCATE(from), LOCATE(to);
    const int matrix = GROUP_Z * p.rows * p.cols, step = GROUP_THREADS / TRANSPOSE_TILE;
    const int top = GROUP_Y * TRANSPOSE_TILE, left = GROUP_X * TRANSPOSE_TILE;
    const int fast = THREAD % TRANSPOSE_TILE;
    FOR_UNROLLED (i, TRANSPOSE_TILE / step) {
        const int slow = THREAD / TRANSPOSE_TILE + i * step;
        if (top + slow < p.rows && left + fast < p.cols)
            cells[slow][fast] = from[matrix + (top + slow) * p.cols + left + fast];
    }
    BARRIER();
    FOR_UNROLLED (i, TRANSPOSE_TILE / step) {
        const int slow = THREAD / TRANSPOSE_TILE + i * step;
        if (top + fast < p.rows && left + slow < p.cols)
            to[matrix + (left + slow) * p.rows + top + fast] = cells[fast][slow];
    }
}

/* The grid is results, by chunks. The order of the additions is fixed; no kernel uses atomics. */
KERNEL(GROUP_THREADS) sum_parts(IN(parts), IN(bias), OUT(sums), PARAMS(sum_params))
{
    SHARED float shares[GROUP_THREADS];
    LOCATE(parts), LOCATE(bias), LOCATE(sums);
    const int across = GROUP_THREADS / p.lanes, lane = THREAD / across;
    const int item = GROUP_X * across + THREAD % across;
    const int end = item < p.count ? min((GROUP_Y + 1) * p.chunk, p.parts) : 0;
    float sum = 0;
    FOR_STEPS (part, GROUP_Y * p.chunk + lane, end, p.lanes) {
        int run = part;
        const int inner = peel(&run, p.run);
        const float term = parts[run * p.run_stride + inner * p.part_stride + item * p.item_stride];
        sum += p.squares ? term * term : term;
    }
    shares[THREAD] = sum;
    BARRIER();
    if (lane == 0 && item < p.count) {
        for (int other = 1; other < p.lanes; other++)
            sum += shares[THREAD + other * across];
        int a = item;
        const int c = peel(&a, p.inner), b = peel(&a, p.middle);
        sums += GROUP_Y * p.count + a * p.to[0] + b * p.to[1] + c * p.to[2];
        sum += (bias ? bias[c] : 0) + (p.accumulate ? *sums : 0);
        *sums = p.relu ? rectify(sum) : sum;
    }
}

/* It draws from the streams of base/random.h, and so drops the values that the host would. */
KERNEL(GROUP_THREADS) dropout(INOUT(from), INOUT(to), PARAMS(dropout_params))
{
    LOCATE(from), LOCATE(to);
    const uint64_t seed = random_bits(random_bits(p.noise, 1) ^ (uint64_t)p.purpose, 1);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.count)
        values[j] = from[ITEM(j)];
    FOR_ITEMS (j, p.count) {
        int image = ITEM(j);
        const int place = peel(&image, p.image);
        const uint64_t stream = (uint64_t)(p.first_stream + image * p.stream_step);
        const uint64_t bits = random_bits(random_bits(seed ^ stream, 1), (uint64_t)place + 1);
        to[ITEM(j)] = values[j] * p.gain * (bits >= p.threshold ? 1.0F : 0.0F);
    }
}
