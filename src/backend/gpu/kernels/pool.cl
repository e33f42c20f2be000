/* Pooling in NHWC, a thread to each value that is written. The backward kernels gather from the
 * windows that hold a pixel, so overlapping windows need no atomics. */

typedef struct {
    int image, row, col, channel;
} place;

DEVICE place place_of(pool_params p, int item)
{
    place at;
    at.channel = peel(&item, p.channels);
    at.col = peel(&item, p.width);
    at.row = peel(&item, p.height);
    at.image = item;
    return at;
}

typedef struct {
    int first, end;
    int counted; /* what an average divides by */
} window;

/* The inputs of an output: every `dilation`-th one from `first`. */
DEVICE window inputs_of(pool_axis a, int count_pad, int out)
{
    window w;
    const int start = out * a.stride.value - a.pad;
    for (w.first = start; w.first < 0;)
        w.first += a.dilation;
    w.end = min(start + (a.taps - 1) * a.dilation + 1, a.in);
    const int spanned = count_pad ? a.in + a.pad_after - start : w.end - w.first;
    w.counted = min(a.taps, a.dilation > 1 ? (spanned + a.dilation - 1) / a.dilation : spanned);
    return w;
}

/* The outputs whose windows span an input. */
DEVICE window outputs_of(pool_axis a, int in)
{
    window w = {0, 0, 0};
    const int past = in + a.pad - (a.taps - 1) * a.dilation - 1;
    w.first = past < 0 ? 0 : quotient(past, a.stride) + 1;
    w.end = min(quotient(in + a.pad, a.stride) + 1, a.out);
    return w;
}

/* The first of equal values wins, and so does any NaN. `winners` gets the pixel's number. */
KERNEL(GROUP_THREADS) max_pool(IN(x), OUT(y), OUT(winners), PARAMS(pool_params))
{
    LOCATE(x), LOCATE(y), LOCATE(winners);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    const place at = place_of(p, item);
    const window rows = inputs_of(p.rows, 0, at.row), cols = inputs_of(p.cols, 0, at.col);
    x += at.image * p.rows.in * p.cols.in * p.channels.value + at.channel;
    float best = -INFINITY;
    int winner = rows.first * p.cols.in + cols.first;
    for (int i = rows.first; i < rows.end; i += p.rows.dilation) {
        for (int j = cols.first; j < cols.end; j += p.cols.dilation) {
            const float value = x[(i * p.cols.in + j) * p.channels.value];
            if (value > best || value != value)
                best = value, winner = i * p.cols.in + j;
        }
    }
    y[item] = p.relu ? rectify(best) : best;
    if (winners)
        ((GLOBAL int *)winners)[item] = winner;
}

KERNEL(GROUP_THREADS) average_pool(IN(x), OUT(y), PARAMS(pool_params))
{
    LOCATE(x), LOCATE(y);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    const place at = place_of(p, item);
    const window rows = inputs_of(p.rows, p.count_pad, at.row);
    const window cols = inputs_of(p.cols, p.count_pad, at.col);
    x += at.image * p.rows.in * p.cols.in * p.channels.value + at.channel;
    float sum = 0;
    for (int i = rows.first; i < rows.end; i += p.rows.dilation) {
        float line = 0;
        for (int j = cols.first; j < cols.end; j += p.cols.dilation)
            line += x[(i * p.cols.in + j) * p.channels.value];
        sum += line;
    }
    y[item] = sum / ((float)rows.counted * (float)cols.counted);
}

/* Of an input that the output's window spans. */
DEVICE bool is_tap(pool_axis a, int out, int in)
{
    return a.dilation == 1 || (in + a.pad - out * a.stride.value) % a.dilation == 0;
}

/* Of a max pool if there are `winners`, else of an average. */
DENSE_KERNEL(GROUP_THREADS, 4) pool_backward(IN(dy), IN(winners), OUT(dx), PARAMS(pool_params))
{
    LOCATE(dy), LOCATE(winners), LOCATE(dx);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    const place at = place_of(p, item);
    const window rows = outputs_of(p.rows, at.row), cols = outputs_of(p.cols, at.col);
    float sum = 0;
    for (int i = rows.first; i < rows.end; i++) {
        for (int j = cols.first; j < cols.end; j++) {
            const int from =
                ((at.image * p.rows.out + i) * p.cols.out + j) * p.channels.value + at.channel;
            if (winners)
                sum += ((const GLOBAL int *)winners)[from] == at.row * p.cols.in + at.col ? dy[from]
                                                                                          : 0;
            else if (is_tap(p.rows, i, at.row) && is_tap(p.cols, j, at.col))
                sum += dy[from] / ((float)inputs_of(p.rows, p.count_pad, i).counted *
                                   (float)inputs_of(p.cols, p.count_pad, j).counted);
        }
    }
    dx[item] = sum;
}
