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
 * operands are bf16. */
#include "backend/gpu/kernels/shared/gather.cl"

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
    widen_four(v, to);
#elif VECTOR == 4
    float4 v = {0, 0, 0, 0};
    if (exists)
        v = *(const GLOBAL float4 *)(from + at);
    to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
#else
    to[0] = exists ? widened(from[at]) : 0;
#endif
}

/* Shared tiles are [k][line]. A tile that `turns` has its odd rows multiplied by i. */
DEVICE void stash(bool along_k, bool turns, int tile, const float *fetched, LOCAL float *to)
{
    FOR_UNROLLED (load, LOADS(tile)) {
        const spot s = spot_of(along_k, tile, load);
        const float *v = fetched + load * VECTOR;
        const int turn = turns && s.k % 2;
        LOCAL float *at = to + s.k * (tile + 4) + s.line;
        if (!in_tile(s, tile))
            continue;
        if (VECTOR == 1) {
            to[s.k * (tile + 4) + (s.line ^ turn)] = turn && s.line % 2 ? -v[0] : v[0];
        } else if (!along_k) {
            const float4 four = {v[0], v[1 % VECTOR], v[2 % VECTOR], v[3 % VECTOR]};
            const float4 turned = {-four.y, four.x, -four.w, four.z};
            *(LOCAL float4 *)at = turn ? turned : four;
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

/* Where the right operand has column n of a term. */
DEVICE int right_offset(product_params p, int term, int n)
{
    const int origin[WALK_AXES] = {0, 0, 0};
    return FORM == FORM_CORRELATE ? (term >> p.is_complex) * p.filter_row + n
           : FORM == FORM_DENSE   ? n * p.filter_row + term
           : VECTOR == 4          ? term * p.result.along[COLS] + n
                                  : result_offset(p, origin, term) + n * p.result.channel;
}

DENSE_KERNEL(THREADS, RESIDENT)
product(IN(sources), IN(rights), IN(bias), OUT(sums_out), PARAMS(product_params))
{
    SHARED float a_tiles[2][TILE_K * PITCH_M];
    SHARED float b_tiles[2][TILE_K * PITCH_N];
    /* What only the stores need waits here, which keeps it out of the loop's registers. */
    SHARED int rows_out[TILE_M];
    SHARED int64_t result_at;
    SHARED int first_channel, first_n;
    LOCATE(sources), LOCATE(rights), LOCATE(bias), LOCATE(sums_out);
    const share s = share_of(p, GROUP_X, GROUP_Y, GROUP_Z);
    const GLOBAL stored *source = (const GLOBAL stored *)sources + s.source_at;
    const GLOBAL stored *right = (const GLOBAL stored *)rights + s.right_at;
    if (THREAD < TILE_M)
        rows_out[THREAD] = row_offset(p, s, s.first_m + THREAD);
    if (THREAD == 0)
        result_at = s.result_at, first_channel = s.first_channel, first_n = s.first_n;

    /* The half of each address that stays the same all through the sum. */
    reach fixed[A_ALONG_K ? LOADS(TILE_M) : 1];
    FOR_UNROLLED (load, A_ALONG_K ? LOADS(TILE_M) : 1) {
        const int m = s.first_m + spot_of(A_ALONG_K, TILE_M, load).line;
        fixed[load] =
            A_ALONG_K ? pixel_reach(p, s, m, m < s.pixels) : tap_reach(p, s, m, m < s.terms);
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
    int k = s.first_k, side = 0;
    do {
        FOR_UNROLLED (load, LOADS(TILE_M)) {
            const int at = k + spot_of(A_ALONG_K, TILE_M, load).k;
            const reach one = fixed[A_ALONG_K ? load : 0];
            const reach other =
                A_ALONG_K ? tap_reach(p, s, at, at < s.end_k) : pixel_reach(p, s, at, at < s.end_k);
            fetch(source, one.offset + other.offset, meet_in_source(p, one, other),
                  a_next + load * VECTOR);
        }
        FOR_UNROLLED (load, LOADS(TILE_N)) {
            const spot at = spot_of(B_ALONG_K, TILE_N, load);
            const int term = k + at.k, n = s.first_n + at.line;
            const bool exists = in_tile(at, TILE_N) && term < s.end_k && n < p.width;
            fetch(right, right_offset(p, exists ? term : 0, exists ? n : 0), exists,
                  b_next + load * VECTOR);
        }
        if (k > s.first_k) {
            FOR_UNROLLED (term, TILE_K) {
                float a[REG_M], b[REG_N];
                read_lines(TILE_M, REG_M, down, a_tiles[side ^ 1] + term * PITCH_M, a);
                read_lines(TILE_N, REG_N, across, b_tiles[side ^ 1] + term * PITCH_N, b);
                FOR_UNROLLED (i, REG_M)
                    FOR_UNROLLED (j, REG_N)
                        sums[i][j] += a[i] * b[j];
            }
        }
        stash(A_ALONG_K, false, TILE_M, a_next, a_tiles[side]);
        stash(B_ALONG_K, FORM == FORM_CORRELATE && p.is_complex, TILE_N, b_next, b_tiles[side]);
        BARRIER();
        side ^= 1;
        k += TILE_K;
    } while (k - TILE_K < s.end_k);

    GLOBAL outcome *const out = (GLOBAL outcome *)sums_out + result_at;
    const bool joins_rows = FORM == FORM_GRADIENT && p.is_complex;
    FOR_UNROLLED (j, REG_N / 4) {
        const int n = first_n + owned_line(TILE_N, REG_N, across, 4 * j);
        float shifts[4];
        read_bias(p, bias, first_channel, n, shifts);
        FOR_UNROLLED (i, REG_M) {
            const int offset = rows_out[owned_line(TILE_M, REG_M, down, i)];
            if (joins_rows && i % 2 == 0)
                add_turned(sums[i | 1] + 4 * j, sums[i] + 4 * j);
            if (offset >= 0 && !(joins_rows && i % 2))
                store_four(p, VECTOR == 4, sums[i] + 4 * j, shifts, n, out + offset);
        }
    }
}
