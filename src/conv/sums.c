#include "conv/sums.h"

#include "base/memory.h"

enum { ARRAY_BLOCK = 2048, PIXEL_PARTS = 32, PIXEL_BLOCK = 32 };

/* Pixels that are summed by themselves first, so that a large volume's sum loses no more digits. */
enum { LONGEST_RUN = 1 << 14 };

typedef struct {
    const kernel_table *kernels;
    const float *from;
    float *sums;
    int64_t count, stride, length;
    bool accumulate;
    value_type type; /* of pixels */
} sum_job;

static void sum_block(const void *shared, int64_t item, int thread)
{
    const sum_job *job = shared;
    const range block = block_range(item, ARRAY_BLOCK, job->length);
    job->kernels->sum_rows(job->from + block.first, job->count, job->stride,
                           job->sums + block.first, range_size(block), job->accumulate);
}

void sum_arrays(const cpu_team *cpu, const float *arrays, int64_t count, int64_t stride,
                float *sums, int64_t length, bool accumulate)
{
    const sum_job job = {cpu->kernels, arrays, sums,       count,
                         stride,       length, accumulate, VALUES_FP32};
    parallel_for_nearby(cpu->threads, ceil_div(length, ARRAY_BLOCK), sum_block, &job);
}

static void add_bf16_pixels(const sum_job *job, range pixels, float *sums)
{
    enum { ROOM = 4096 };
    float wide[ROOM];
    const int64_t rows = max64(ROOM / job->length, 1);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += rows) {
        for (int64_t c = 0; c < job->length; c += ROOM) {
            const int64_t count = min64(rows, pixels.end - pixel),
                          cols = min64(ROOM, job->length - c);
            job->kernels->bf16->widen((const bf16 *)job->from + pixel * job->length + c, wide,
                                      count * cols);
            job->kernels->sum_rows(wide, count, cols, sums + c, cols, true);
        }
    }
}

static void sum_run(const sum_job *job, range pixels, float *sums)
{
    floats_zero(sums, job->length);
    if (job->type == VALUES_BF16) {
        add_bf16_pixels(job, pixels, sums);
        return;
    }
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += PIXEL_BLOCK)
        job->kernels->sum_rows(job->from + pixel * job->length,
                               min64(PIXEL_BLOCK, pixels.end - pixel), job->length, sums,
                               job->length, true);
}

/* NHWC: one part of the `count` pixels, into its own partial sums. */
static void sum_pixels(const void *shared, int64_t part, int thread)
{
    const sum_job *job = shared;
    const range pixels = share_range(part, PIXEL_PARTS, job->count);
    float *sums = job->sums + part * round_up(job->length, LINE),
          *more = sums + PIXEL_PARTS * round_up(job->length, LINE);
    sum_run(job, (range){pixels.first, min64(pixels.first + LONGEST_RUN, pixels.end)}, sums);
    for (int64_t first = pixels.first + LONGEST_RUN; first < pixels.end; first += LONGEST_RUN) {
        sum_run(job, (range){first, min64(first + LONGEST_RUN, pixels.end)}, more);
        job->kernels->add(sums, more, sums, job->length, false);
    }
}

/* NCHW and lanes: the `count` planes of one channel. */
static void sum_planes(const void *shared, int64_t channel, int thread)
{
    const sum_job *job = shared;
    double sum = 0;
    for (int64_t i = 0; i < job->count; i++)
        for (int64_t first = 0; first < job->length; first += LONGEST_RUN)
            sum += job->kernels->sum(job->from + i * job->stride + channel * job->length + first,
                                     min64(LONGEST_RUN, job->length - first));
    job->sums[channel] = (float)sum;
}

int64_t channel_sums_scratch(tensor_layout layout, int64_t channels)
{
    return layout == LAYOUT_NHWC ? 2 * round_up(channels, LINE) * PIXEL_PARTS : 0;
}

void channel_sums(const cpu_team *cpu, tensor_layout layout, value_type type, const float *images,
                  int64_t n, tensor_shape shape, float *sums, float *scratch)
{
    if (layout == LAYOUT_NHWC) {
        const sum_job job = {.kernels = cpu->kernels,
                             .from = images,
                             .sums = scratch,
                             .count = n * shape_pixels(shape),
                             .length = shape.c,
                             .type = type};
        parallel_for(cpu->threads, PIXEL_PARTS, sum_pixels, &job);
        sum_arrays(cpu, scratch, PIXEL_PARTS, round_up(shape.c, LINE), sums, shape.c, false);
        return;
    }
    const int64_t together = layout == LAYOUT_LANES ? LANE_IMAGES : 1;
    const int64_t plane = shape_pixels(shape) * together;
    const sum_job job = {cpu->kernels,    images, sums,  ceil_div(n, together),
                         shape.c * plane, plane,  false, VALUES_FP32};
    parallel_for(cpu->threads, shape.c, sum_planes, &job);
}
