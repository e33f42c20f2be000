/* The matrix product under every dense convolution, Winograd and FFT convolution, and dense layer.
 * Its left operand is gathered from an image, and never exists in memory (implicit GEMM):
 *
 *   correlate     result[pixel][k]   = source[pixel, tap, c] * filters[tap, c][k]
 *   dense         the same, with filters[k][c]
 *   gradient      filters[tap, c][k] = source[pixel, tap, c] * result[pixel][k]
 *
 * A group of threads owns TILE_M x TILE_N sums, and a thread REG_M x REG_N of them, in registers.
 * The operands pass through shared memory TILE_K terms at a time. There are two copies of that, and
 * the next terms are fetched while these are multiplied, so a round has one barrier.
 *
 * VECTOR is 4 where channels are contiguous and come in fours, and otherwise 1. With NARROW, the
 * operands are bf16, and so is the result unless it is a gradient, which is added to later. */
#include "backend/gpu/kernels/shared/walk.cl"

#define ACROSS (TILE_N / REG_N)
#define THREADS (TILE_M / REG_M * ACROSS)
/* The padding spreads a transposing store over the banks, and keeps rows aligned. */
#define PITCH_M (TILE_M + 4)
#define PITCH_N (TILE_N + 4)
#define LOADS(tile) (((tile)*TILE_K / VECTOR + THREADS - 1) / THREADS)

/* Neighbouring threads fetch along whichever axis is contiguous in memory. */
#define A_ALONG_K (FORM != FORM_GRADIENT)
#define B_ALONG_K (FORM == FORM_DENSE)

typedef struct {
    int line, k; /* line: a row of the left operand, or a column of the right one */
} spot;

DEVICE spot spot_of(bool along_k, int tile, int load)
{
    const int run = (along_k ? TILE_K : tile) / VECTOR;
    const int fast = THREAD % run * VECTOR, slow = THREAD / run + load * (THREADS / run);
    spot s = {along_k ? slow : fast, along_k ? fast : slow};
    return s;
}

DEVICE bool in_tile(spot s, int tile)
{
    return tile * TILE_K / VECTOR >= THREADS || (s.line < tile && s.k < TILE_K);
}

DEVICE void fetch(const GLOBAL stored *from, int at, bool exists, float *to)
{
#if VECTOR == 4 && NARROW
    uint2 v = {0, 0};
    if (exists)
        v = *(const GLOBAL uint2 *)(from + at);
    to[0] = as_float(v.x << 16), to[1] = as_float(v.x & 0xffff0000U);
    to[2] = as_float(v.y << 16), to[3] = as_float(v.y & 0xffff0000U);
#elif VECTOR == 4
    float4 v = {0, 0, 0, 0};
    if (exists)
        v = *(const GLOBAL float4 *)(from + at);
    to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
#else
    to[0] = exists ? widened(from[at]) : 0;
#endif
}

/* Shared tiles are [k][line]. */
DEVICE void stash(bool along_k, int tile, const float *fetched, LOCAL float *to)
{
    FOR_UNROLLED (load, LOADS(tile)) {
        const spot s = spot_of(along_k, tile, load);
        const float *v = fetched + load * VECTOR;
        LOCAL float *at = to + s.k * (tile + 4) + s.line;
        if (!in_tile(s, tile))
            continue;
        if (VECTOR == 4 && !along_k) {
            const float4 four = {v[0], v[1 % VECTOR], v[2 % VECTOR], v[3 % VECTOR]};
            *(LOCAL float4 *)at = four;
        } else {
            FOR_UNROLLED (i, VECTOR)
                at[i * (tile + 4)] = v[i];
        }
    }
}

/* A thread's lines come in fours, spread over the tile, so that a warp reads adjacent vectors. */
DEVICE int owned_line(int tile, int owned, int place, int i)
{
    return i / 4 * (tile * 4 / owned) + place * 4 + i % 4;
}

DEVICE void read_lines(int tile, int owned, int place, const LOCAL float *from, float *to)
{
    FOR_UNROLLED (i, owned / 4) {
        const float4 v = *(const LOCAL float4 *)(from + owned_line(tile, owned, place, 4 * i));
        to[4 * i] = v.x, to[4 * i + 1] = v.y, to[4 * i + 2] = v.z, to[4 * i + 3] = v.w;
    }
}

typedef struct {
    int image, row, col;
} position;

DEVICE position position_of(product_params p, int pixel)
{
    position at;
    at.col = peel(&pixel, p.cols.positions);
    at.row = peel(&pixel, p.rows.positions);
    at.image = pixel;
    return at;
}

/* Half of a source address, from the pixel or from the tap. The other half is added to it. */
typedef struct {
    int offset, row, col;
} reach;

/* A row that no other half brings into the image. */
#define NOWHERE (-(1 << 30))

DEVICE reach pixel_reach(product_params p, walk rows, walk cols, int pixel, bool exists)
{
    const position at = position_of(p, exists ? pixel : 0);
    const int row = rows.src + at.row * rows.src_step, col = cols.src + at.col * cols.src_step;
    reach r = {at.image * p.source.image + row * p.source.row + col * p.source.col,
               exists ? row : NOWHERE, col};
    return r;
}

/* The width of a filter differs between phases. Its reciprocal is exact enough below 2^20 taps. */
DEVICE reach tap_reach(product_params p, walk rows, walk cols, float per_col, int term, bool exists)
{
    int tap = exists ? term : 0;
    const int channel = peel(&tap, p.channels), r = (int)((tap + 0.5F) * per_col);
    const int row = r * rows.src_tap, col = (tap - r * cols.taps) * cols.src_tap;
    reach half_address = {row * p.source.row + col * p.source.col + channel * p.source.channel,
                          exists ? row : NOWHERE, col};
    return half_address;
}

DEVICE void gather(product_params p, const GLOBAL stored *source, reach a, reach b, float *to)
{
    const bool exists = (unsigned)a.row + (unsigned)b.row < (unsigned)p.rows.sources &&
                        within(a.col + b.col, p.cols.sources);
    fetch(source, a.offset + b.offset, exists, to);
}

#if NARROW && FORM != FORM_GRADIENT
typedef stored outcome;

DEVICE void store_four(product_params p, const float *sums, const GLOBAL float *bias, int n,
                       int step, GLOBAL outcome *to)
{
    FOR_UNROLLED (i, 4)
        if (VECTOR == 1 && n + i < p.width)
            to[(n + i) * step] = narrowed(sums[i]);
    const uint2 four = {narrowed(sums[0]) | (unsigned)narrowed(sums[1]) << 16,
                        narrowed(sums[2]) | (unsigned)narrowed(sums[3]) << 16};
    if (VECTOR == 4 && n < p.width)
        *(GLOBAL uint2 *)(to + n) = four;
}
#else
typedef float outcome;

DEVICE void store_four(product_params p, const float *sums, const GLOBAL float *bias, int n,
                       int step, GLOBAL outcome *to)
{
    float v[4];
    FOR_UNROLLED (i, 4) {
        const bool exists = n + i / VECTOR * VECTOR < p.width;
        v[i] = sums[i];
        if (bias && exists)
            v[i] += bias[n + i];
        if (FORM == FORM_GRADIENT && p.accumulate && exists)
            v[i] += to[(n + i) * step];
        v[i] = p.relu ? rectify(v[i]) : v[i];
        if (VECTOR == 1 && exists)
            to[(n + i) * step] = v[i];
    }
    const float4 four = {v[0], v[1], v[2], v[3]};
    if (VECTOR == 4 && n < p.width)
        *(GLOBAL float4 *)(to + n) = four;
}
#endif

/* What only the stores need waits in shared memory, which keeps it out of the loop's registers. */
typedef struct {
    int64_t at;
    int first_m, first_n, row, col, group;
} destination;

/* The grid is tiles, by phases and splits, by groups and planes. */
DENSE_KERNEL(THREADS, RESIDENT)
product(IN(sources), IN(rights), IN(bias), OUT(sums_out), PARAMS(product_params))
{
    SHARED float a_tiles[2][TILE_K * PITCH_M];
    SHARED float b_tiles[2][TILE_K * PITCH_N];
    SHARED destination to;
    LOCATE(sources), LOCATE(rights), LOCATE(bias), LOCATE(sums_out);
    const GLOBAL stored *source = (const GLOBAL stored *)sources;
    const GLOBAL stored *right = (const GLOBAL stored *)rights;

    const int phases = p.rows.phases * p.cols.phases, phase = GROUP_Y % phases;
    const int split = GROUP_Y / phases, group = GROUP_Z % p.groups, plane = GROUP_Z / p.groups;
    const walk rows = walk_of(p.rows, phase / p.cols.phases);
    const walk cols = walk_of(p.cols, phase % p.cols.phases);
    const float per_col = 1 / (float)max(cols.taps, 1);
    const int pixels = p.images * p.rows.positions.value * p.cols.positions.value;
    const int terms = rows.taps * cols.taps * p.channels.value;
    const int tiles_across = (p.width + TILE_N - 1) / TILE_N;
    const int first_m = GROUP_X / tiles_across * TILE_M, first_n = GROUP_X % tiles_across * TILE_N;
    const int first_k = split * p.split_depth;
    const int end_k = min(first_k + p.split_depth, FORM == FORM_GRADIENT ? pixels : terms);

    const int64_t filters_at = plane * p.filter_plane + group * p.width +
                               (rows.slot * p.cols.slots + cols.slot) * p.filter_slot;
    const int64_t result_at = plane * p.result_plane + group * p.width * p.result.channel;
    source += plane * p.source_plane + group * p.channels.value * p.source.channel;
    right += FORM == FORM_GRADIENT ? result_at : filters_at;
    if (THREAD == 0) {
        to.at = (FORM == FORM_GRADIENT ? filters_at : result_at) + split * p.split_stride;
        to.first_m = first_m, to.first_n = first_n, to.group = group;
        to.row = rows.dst, to.col = cols.dst;
    }

    /* The half of each address that stays the same all through the sum. */
    reach fixed[A_ALONG_K ? LOADS(TILE_M) : 1];
    FOR_UNROLLED (load, A_ALONG_K ? LOADS(TILE_M) : 1) {
        const int m = first_m + spot_of(A_ALONG_K, TILE_M, load).line;
        fixed[load] = A_ALONG_K ? pixel_reach(p, rows, cols, m, m < pixels)
                                : tap_reach(p, rows, cols, per_col, m, m < terms);
    }

    /* A warp is a patch of at most 8 threads across, which halves its reads of shared memory. */
    const int patch = ACROSS < 8 ? ACROSS : 8, warp = THREAD / WARP;
    const int across = THREAD % patch + warp % (ACROSS / patch) * patch;
    const int down = THREAD % WARP / patch + warp / (ACROSS / patch) * (WARP / patch);

    float sums[REG_M][REG_N], a_next[LOADS(TILE_M) * VECTOR], b_next[LOADS(TILE_N) * VECTOR];
    FOR_UNROLLED (i, REG_M)
        FOR_UNROLLED (j, REG_N)
            sums[i][j] = 0;

    /* Round k fetches the terms from k on, and multiplies those before. */
    int k = first_k, side = 0;
    do {
        FOR_UNROLLED (load, LOADS(TILE_M)) {
            const int at = k + spot_of(A_ALONG_K, TILE_M, load).k;
            gather(p, source, fixed[A_ALONG_K ? load : 0],
                   A_ALONG_K ? tap_reach(p, rows, cols, per_col, at, at < end_k)
                             : pixel_reach(p, rows, cols, at, at < end_k),
                   a_next + load * VECTOR);
        }
        FOR_UNROLLED (load, LOADS(TILE_N)) {
            const spot s = spot_of(B_ALONG_K, TILE_N, load);
            const bool exists = in_tile(s, TILE_N) && k + s.k < end_k && first_n + s.line < p.width;
            const int term = exists ? k + s.k : 0, n = exists ? first_n + s.line : 0;
            const position at = position_of(p, term);
            fetch(right,
                  FORM == FORM_CORRELATE ? term * p.filter_row + n
                  : FORM == FORM_DENSE   ? n * p.filter_row + term
                                         : at.image * p.result.image + at.row * p.result.row +
                                             at.col * p.result.col + n * p.result.channel,
                  exists, b_next + load * VECTOR);
        }
        if (k > first_k) {
            FOR_UNROLLED (term, TILE_K) {
                float a[REG_M], b[REG_N];
                read_lines(TILE_M, REG_M, down, a_tiles[side ^ 1] + term * PITCH_M, a);
                read_lines(TILE_N, REG_N, across, b_tiles[side ^ 1] + term * PITCH_N, b);
                FOR_UNROLLED (i, REG_M)
                    FOR_UNROLLED (j, REG_N)
                        sums[i][j] += a[i] * b[j];
            }
        }
        stash(A_ALONG_K, TILE_M, a_next, a_tiles[side]);
        stash(B_ALONG_K, TILE_N, b_next, b_tiles[side]);
        BARRIER();
        side ^= 1;
        k += TILE_K;
    } while (k - TILE_K < end_k);

    GLOBAL outcome *const out = (GLOBAL outcome *)sums_out + to.at;
    if (bias)
        bias += to.group * p.width;
    FOR_UNROLLED (i, REG_M) {
        const int m = to.first_m + owned_line(TILE_M, REG_M, down, i);
        const position at = position_of(p, m);
        const int row = to.row + at.row * p.rows.phases, col = to.col + at.col * p.cols.phases;
        if (FORM == FORM_GRADIENT ? m >= terms
                                  : m >= pixels || row >= p.rows.results || col >= p.cols.results)
            continue;
        GLOBAL outcome *line =
            out + (FORM == FORM_GRADIENT
                       ? m * p.filter_row
                       : at.image * p.result.image + row * p.result.row + col * p.result.col);
        FOR_UNROLLED (j, REG_N / 4)
            store_four(p, sums[i] + 4 * j, bias,
                       to.first_n + owned_line(TILE_N, REG_N, across, 4 * j),
                       FORM == FORM_GRADIENT ? 1 : p.result.channel, line);
    }
}
