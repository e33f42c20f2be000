/* Transposing between a stage and a plane for each lane: channels in NCHW, or filters. */
#include "kernels/isa/narrow/parts.h"

INLINE void find_planes(const stage_copy *copy, float *planes[LANES])
{
    float *tensor = copy->tensor;
    const int32_t *channels = copy->channels;
    const int64_t step = copy->channel_step, last = copy->lanes - 1;
    if (!channels && last == LANES - 1)
        FOR_UNROLLED (lane, LANES)
            planes[lane] = tensor + lane * step;
    else
        for (int64_t lane = 0; lane < LANES; lane++)
            planes[lane] =
                tensor + (channels ? channels[min64(lane, last)] : min64(lane, last)) * step;
}

INLINE void square_to_stage(float *const planes[LANES], int64_t at, float *stage, int64_t step,
                            int64_t pixels, bool is_whole)
{
    vec square[LANES];
    FOR_UNROLLED (lane, LANES)
        square[lane] =
            is_whole ? load_held(planes[lane] + at) : vec_load_first(planes[lane] + at, pixels);
    vec_transpose(square);
    FOR_UNROLLED (i, LANES)
        if (i < pixels)
            vec_store(stage + i * step, square[i]);
}

/* Spare lanes share the last plane, whose own lane is stored after them. */
INLINE void square_from_stage(float *const planes[LANES], int64_t at, const float *stage,
                              int64_t pixels, bool stream)
{
    vec square[LANES];
    FOR_UNROLLED (i, LANES)
        square[i] = i < pixels ? load_held(stage + i * LANES) : vec_zero();
    vec_transpose(square);
    FOR_UNROLLED (i, LANES) {
        const int64_t lane = LANES - 1 - i;
        if (stream)
            vec_stream(planes[lane] + at, square[lane]);
        else
            vec_store_n(planes[lane] + at, square[lane], pixels);
    }
}

/* For the one pixel that whole squares leave of a plane such as 7 x 7. */
INLINE void copy_pixel(bool to_stage, float *const planes[LANES], int64_t at, float *stage)
{
    FOR_UNROLLED (i, LANES) {
        const int64_t lane = LANES - 1 - i;
        if (to_stage)
            stage[lane] = planes[lane][at];
        else
            planes[lane][at] = stage[lane];
    }
}

/* A long run starts with a partial square, so that the others meet whole cache lines. */
INLINE void copy_run(const stage_copy *copy, bool to_stage, float *const planes[LANES], int64_t at,
                     float *stage)
{
    const int64_t end = at + copy->inner.count, step = copy->inner.b;
    const bool aligns = copy->channel_step % LANES == 0 && copy->inner.count >= 8 * (int64_t)LANES,
               stream = LANES == LINE && aligns && copy->stream;
    int64_t pixels =
        aligns ? LANES - (int64_t)((uintptr_t)(planes[0] + at) / sizeof(float) % LANES) : LANES;
    for (; at < end; at += pixels, stage += pixels * step, pixels = LANES) {
        pixels = min64(pixels, end - at);
        fetch_beside(copy->upcoming, pixels);
        if (pixels == 1)
            copy_pixel(to_stage, planes, at, stage);
        else if (to_stage && pixels >= LANES && step == LANES)
            square_to_stage(planes, at, stage, LANES, LANES, true);
        else if (to_stage)
            square_to_stage(planes, at, stage, step, pixels, false);
        else if (pixels < LANES)
            square_from_stage(planes, at, stage, pixels, false);
        else if (stream)
            square_from_stage(planes, at, stage, LANES, true);
        else
            square_from_stage(planes, at, stage, LANES, false);
    }
}

INLINE void copy_planes(const stage_copy *copy, bool to_stage)
{
    float *planes[LANES];
    find_planes(copy, planes);
    for (int64_t i = 0; i < copy->outer.count; i++)
        for (int64_t j = 0; j < copy->middle.count; j++)
            copy_run(copy, to_stage, planes, i * copy->outer.a + j * copy->middle.a,
                     copy->stage + i * copy->outer.b + j * copy->middle.b);
}

void KERNEL(planes_to_stage)(const stage_copy *copy)
{
    copy_planes(copy, true);
}

void KERNEL(planes_from_stage)(const stage_copy *copy)
{
    copy_planes(copy, false);
}
