/* Copying between a stage and a tensor in NHWC, and the table of the narrow kernels. */
#include "kernels/isa/narrow_sweep.h"

typedef enum { WHOLE_IN, WHOLE_OUT, PART_OUT, FIRST_PIECE, LATER_PIECE } copy_kind;

/* Up to a vector of neighbouring channels, and the lanes of the stage that want one of them. */
typedef struct {
    int64_t first, count;
    ivec wanted, from;
} channel_piece;

INLINE void copy_pixel(copy_kind kind, channel_piece piece, value *pixel, float *staged)
{
    if (kind == WHOLE_IN) {
        vec_store(staged, values_load_n(pixel, LANES));
    } else if (kind == WHOLE_OUT || kind == PART_OUT) {
        values_store_n(pixel, vec_load(staged), kind == WHOLE_OUT ? LANES : piece.count);
    } else {
        const vec v = vec_permute(values_load_n(pixel, piece.count), piece.from);
        vec_store(staged, kind == FIRST_PIECE ? v : vec_select(piece.wanted, v, vec_load(staged)));
    }
}

INLINE void copy_pixels(copy_kind kind, const stage_copy *copy, channel_piece piece)
{
    enum { BATCH = 4 };
    const int64_t count = copy->inner.count, step = copy->inner.a;
    fetch_list *upcoming = kind == LATER_PIECE ? NULL : copy->upcoming;
    for (int64_t i = 0; i < copy->outer.count; i++) {
        for (int64_t j = 0; j < copy->middle.count; j++) {
            value *pixel =
                (value *)copy->tensor + i * copy->outer.a + j * copy->middle.a + piece.first;
            float *staged = copy->stage + i * copy->outer.b + j * copy->middle.b;
            int64_t at = 0;
            for (; (kind == WHOLE_IN || kind == WHOLE_OUT) && at + BATCH <= count; at += BATCH) {
                fetch_beside(upcoming, BATCH);
                FOR_UNROLLED (k, BATCH)
                    copy_pixel(kind, piece, pixel + (at + k) * step, staged + (at + k) * LANES);
            }
            fetch_beside(upcoming, count - at);
            for (; at < count; at++)
                copy_pixel(kind, piece, pixel + at * step, staged + at * LANES);
        }
    }
}

static void pixels_to_stage(const stage_copy *copy)
{
    if (!copy->channels && copy->lanes == LANES) {
        copy_pixels(WHOLE_IN, copy, (channel_piece){0});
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
            copy_pixels(FIRST_PIECE, copy, piece);
        else
            copy_pixels(LATER_PIECE, copy, piece);
    }
}

static void pixels_from_stage(const stage_copy *copy)
{
    if (copy->lanes == LANES)
        copy_pixels(WHOLE_OUT, copy, (channel_piece){0});
    else
        copy_pixels(PART_OUT, copy, (channel_piece){.count = copy->lanes});
}

static void end_streaming(void)
{
    vec_stream_end();
}

const narrow_kernels TYPED(narrow) = {
    .tiles = {KERNEL(narrow_tiles), KERNEL(narrow_tiles_gradient)},
    .sweep = {sweep, sweep_gradient},
    .pixels_to_stage = pixels_to_stage,
    .pixels_from_stage = pixels_from_stage,
    .planes_to_stage = KERNEL(planes_to_stage),
    .planes_from_stage = KERNEL(planes_from_stage),
    .end_streaming = end_streaming,
};
