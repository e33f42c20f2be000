/* Copying between a stage and a tensor in NHWC, and the table of the narrow kernels. */
#include "kernels/isa/narrow/sweep.h"

typedef enum { WHOLE_IN, WHOLE_OUT, STREAMED_OUT, PART_OUT, FIRST_PIECE, LATER_PIECE } copy_kind;

/* Neighbouring channels: whole vectors, or up to one and the lanes of the stage that want them. */
typedef struct {
    int64_t first, count;
    ivec wanted, from;
} channel_piece;

INLINE void copy_vector(copy_kind kind, channel_piece piece, value *pixel, float *staged)
{
    if (kind == WHOLE_IN) {
        vec_store(staged, values_load_n(pixel, LANES));
    } else if (kind == STREAMED_OUT) {
        values_stream(pixel, vec_load(staged));
    } else if (kind == WHOLE_OUT || kind == PART_OUT) {
        values_store_n(pixel, vec_load(staged), kind == WHOLE_OUT ? LANES : piece.count);
    } else {
        const vec v = vec_permute(values_load_n(pixel, piece.count), piece.from);
        vec_store(staged, kind == FIRST_PIECE ? v : vec_select(piece.wanted, v, vec_load(staged)));
    }
}

INLINE void copy_pixels(copy_kind kind, int vectors, const stage_copy *copy, float *stage,
                        channel_piece piece)
{
    enum { PIXELS_A_FETCH = 16 };
    const int64_t count = copy->inner.count, step = copy->inner.a;
    const step_multiples apart = hidden_multiples_of(copy->stage_floats * (int64_t)sizeof(float));
    for (int64_t i = 0; i < copy->outer.count; i++) {
        for (int64_t j = 0; j < copy->middle.count; j++) {
            value *pixel =
                (value *)copy->tensor + i * copy->outer.a + j * copy->middle.a + piece.first;
            float *staged = stage + i * copy->outer.b + j * copy->middle.b;
            for (int64_t left = count; left > 0; left -= PIXELS_A_FETCH) {
                const int64_t pixels = min64(left, PIXELS_A_FETCH);
                fetch_beside(kind == LATER_PIECE ? NULL : copy->upcoming, pixels * vectors);
                for (float *end = staged + pixels * LANES; staged < end; staged += LANES) {
                    const char *walker = (const char *)staged;
                    FOR_UNROLLED (k, vectors)
                        copy_vector(kind, piece, pixel + k * LANES, stepped(&walker, k, apart));
                    pixel += step;
                }
            }
        }
    }
}

INLINE void copy_whole_vectors(copy_kind kind, const stage_copy *copy)
{
    for (int64_t done = 0, vectors; done < copy->vectors; done += vectors) {
        const int64_t left = copy->vectors - done;
        const channel_piece piece = {.first = done * LANES};
        float *stage = copy->stage + done * copy->stage_floats;
        vectors = left >= 8 ? 8 : left >= 4 ? 4 : left >= 2 ? 2 : 1;
        if (vectors == 8)
            copy_pixels(kind, 8, copy, stage, piece);
        else if (vectors == 4)
            copy_pixels(kind, 4, copy, stage, piece);
        else if (vectors == 2)
            copy_pixels(kind, 2, copy, stage, piece);
        else
            copy_pixels(kind, 1, copy, stage, piece);
    }
}

static void pixels_to_stage(const stage_copy *copy)
{
    if (!copy->channels && copy->lanes == LANES) {
        copy_whole_vectors(WHOLE_IN, copy);
        return;
    }
    ivec channels = {0};
    for (int lane = 0; lane < copy->lanes; lane++)
        channels[lane] = copy->channels ? copy->channels[lane] : lane;
    for (int lane = 0, end; lane < copy->lanes; lane = end) {
        const int32_t first = channels[lane];
        int32_t last = first;
        for (end = lane; end < copy->lanes && channels[end] - first < LANES; end++)
            last = channels[end] > last ? channels[end] : last;
        const channel_piece piece = {first, last - first + 1, channels >= first,
                                     (channels - first) & (LANES - 1)};
        if (lane == 0)
            copy_pixels(FIRST_PIECE, 1, copy, copy->stage, piece);
        else
            copy_pixels(LATER_PIECE, 1, copy, copy->stage, piece);
    }
}

static void pixels_from_stage(const stage_copy *copy)
{
    if (copy->lanes < LANES)
        copy_pixels(PART_OUT, 1, copy, copy->stage, (channel_piece){.count = copy->lanes});
    else if (LANES >= 8 && copy->stream)
        copy_whole_vectors(STREAMED_OUT, copy);
    else
        copy_whole_vectors(WHOLE_OUT, copy);
}

static void end_streaming(void)
{
    vec_stream_end();
}

const narrow_kernels TYPED(narrow) = {
    .find_tiles = {[TILE_GENERAL] = KERNEL(find_general_tiles),
                   [TILE_DENSE] = KERNEL(find_dense_tiles),
                   [TILE_3X3] = KERNEL(find_3x3_tiles),
                   [TILE_3X3_BROADCAST] = KERNEL(find_broadcast_tiles),
                   [TILE_SPREAD] = KERNEL(find_spread_tiles),
                   [TILE_SPREAD_BROADCAST] = KERNEL(find_spread_broadcast_tiles),
                   [TILE_PLANAR] = KERNEL(find_planar_tiles),
                   [TILE_PLANAR_3X3] = KERNEL(find_planar_3x3_tiles),
                   [TILE_FOLDED] = KERNEL(find_folded_tiles)},
    .sweep = {sweep, sweep_gradient},
    .pixels_to_stage = pixels_to_stage,
    .pixels_from_stage = pixels_from_stage,
    .planes_to_stage = KERNEL(planes_to_stage),
    .planes_from_stage = KERNEL(planes_from_stage),
    .stream_planes = KERNEL(stream_planes),
    .sum_lanes = KERNEL(sum_lanes),
    .end_streaming = end_streaming,
};
