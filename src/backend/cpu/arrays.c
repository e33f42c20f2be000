#include "backend/cpu/arrays.h"

#include "base/memory.h"

enum { BLOCK = 8192 };

typedef struct {
    enum { ACTIVATE, ACTIVATE_BACKWARD, ADD, COPY, CONVERT } operation;
    const kernel_table *kernels;
    value_type type;
    int64_t count;
    const float *a, *b;
    float *result;
    activation kind;
    activation_settings settings;
    bool relu;
} array_job;

static void compute(const array_job *job, const float *a, const float *b, float *result,
                    int64_t count)
{
    if (job->operation == ACTIVATE)
        job->kernels->activate(job->kind, job->settings, a, result, count);
    else if (job->operation == ACTIVATE_BACKWARD)
        job->kernels->activate_backward(job->kind, job->settings, a, b, result, count);
    else
        job->kernels->add(a, b, result, count, job->relu);
}

/* A little at a time, so that the floats stay in L1. */
static void compute_widened(const array_job *job, range values)
{
    enum { ROOM = 512 };
    _Alignas(64) float a[ROOM], b[ROOM];
    const bf16_kernels *kernels = job->kernels->bf16;
    for (int64_t at = values.first; at < values.end; at += ROOM) {
        const int64_t count = min64(ROOM, values.end - at);
        kernels->widen((const bf16 *)job->a + at, a, count);
        if (job->b)
            kernels->widen((const bf16 *)job->b + at, b, count);
        compute(job, a, b, a, count);
        kernels->narrow(a, (bf16 *)job->result + at, count);
    }
}

static void run_block(const void *shared, int64_t item, int thread)
{
    const array_job *job = shared;
    const int64_t at = item * BLOCK, count = min64(BLOCK, job->count - at);
    void *result = value_at(job->type, job->result, at);
    if (job->operation == COPY)
        values_copy(job->type, result, value_at(job->type, job->a, at), count);
    else if (job->operation == CONVERT && job->type == VALUES_BF16)
        job->kernels->bf16->narrow(job->a + at, result, count);
    else if (job->operation == CONVERT)
        job->kernels->bf16->widen((const bf16 *)job->a + at, result, count);
    else if (job->type == VALUES_BF16)
        compute_widened(job, (range){at, at + count});
    else
        compute(job, job->a + at, job->b ? job->b + at : NULL, result, count);
}

static void run(const cpu_team *cpu, int64_t count, array_job job)
{
    job.kernels = cpu->kernels;
    job.count = count;
    parallel_for(cpu->threads, ceil_div(count, BLOCK), run_block, &job);
}

typedef struct {
    float *to;
    float value;
    int64_t count;
} fill_job;

static void fill_block(const void *shared, int64_t item, int thread)
{
    const fill_job job = *(const fill_job *)shared;
    const range values = block_range(item, BLOCK, job.count);
#pragma omp simd
    for (int64_t i = values.first; i < values.end; i++)
        job.to[i] = job.value;
}

void array_fill(const cpu_team *cpu, float *to, float value, int64_t count)
{
    parallel_for(cpu->threads, ceil_div(count, BLOCK), fill_block, &(fill_job){to, value, count});
}

void array_activate(const cpu_team *cpu, value_type type, activation kind, activation_settings s,
                    const float *x, float *y, int64_t count)
{
    run(cpu, count,
        (array_job){
            .type = type, .operation = ACTIVATE, .a = x, .result = y, .kind = kind, .settings = s});
}

void array_activate_backward(const cpu_team *cpu, value_type type, activation kind,
                             activation_settings s, const float *at, const float *dy, float *dx,
                             int64_t count)
{
    run(cpu, count,
        (array_job){.type = type,
                    .operation = ACTIVATE_BACKWARD,
                    .a = at,
                    .b = dy,
                    .result = dx,
                    .kind = kind,
                    .settings = s});
}

void array_add(const cpu_team *cpu, value_type type, const float *a, const float *b, float *sum,
               int64_t count, bool relu)
{
    run(cpu, count,
        (array_job){.type = type, .operation = ADD, .a = a, .b = b, .result = sum, .relu = relu});
}

void array_copy(const cpu_team *cpu, value_type type, const float *from, float *to, int64_t count)
{
    run(cpu, count, (array_job){.type = type, .operation = COPY, .a = from, .result = to});
}

void array_convert(const cpu_team *cpu, value_type type, const float *from, float *to,
                   int64_t count)
{
    run(cpu, count, (array_job){.type = type, .operation = CONVERT, .a = from, .result = to});
}

typedef struct {
    const kernel_table *kernels;
    tensor_layout layout;
    int64_t n;
    tensor_shape shape;
    const float *from;
    float *to;
    bool to_nchw;
    int64_t piece_pixels, pieces; /* of an image */
} layout_job;

/* Some pixels of an image, or one block of lanes. Either is a matrix in NCHW, and its transpose in
 * the other. */
static void convert_item(const void *shared, int64_t item, int thread)
{
    const layout_job *job = shared;
    const int64_t size = shape_values(job->shape), plane = shape_pixels(job->shape),
                  channels = job->shape.c, start = item / job->pieces * size;
    const range pixels = block_range(item % job->pieces, job->piece_pixels, plane);
    transposition t = plain_transposition(channels, range_size(pixels), plane, channels);
    int64_t matrix = start + pixels.first, lines = start + pixels.first * channels;
    if (job->layout == LAYOUT_LANES) {
        t = plain_transposition(min64(LANE_IMAGES, job->n - item * LANE_IMAGES), size, size,
                                LANE_IMAGES);
        t.padded_rows = LANE_IMAGES;
        matrix = lines = start * LANE_IMAGES;
    }
    if (job->layout != LAYOUT_LANES && (job->layout == LAYOUT_NCHW || channels == 1 || plane == 1))
        floats_copy(job->to + lines, job->from + lines, range_size(pixels) * channels);
    else if (job->to_nchw)
        job->kernels->from_lines(&t, job->from + lines, job->to + matrix);
    else
        job->kernels->to_lines(&t, job->from + matrix, job->to + lines);
}

static void convert(const cpu_team *cpu, layout_job job)
{
    const bool in_lanes = job.layout == LAYOUT_LANES;
    const int64_t plane = shape_pixels(job.shape);
    job.piece_pixels =
        in_lanes ? plane : round_up(ceil_div((int64_t)2 * BLOCK, job.shape.c), (int64_t)4 * LINE);
    job.pieces = ceil_div(plane, job.piece_pixels);
    parallel_for_nearby(cpu->threads, in_lanes ? ceil_div(job.n, LANE_IMAGES) : job.n * job.pieces,
                        convert_item, &job);
}

void array_from_nchw(const cpu_team *cpu, tensor_layout layout, int64_t n, tensor_shape shape,
                     const float *nchw, float *to)
{
    convert(cpu, (layout_job){cpu->kernels, layout, n, shape, nchw, to, .to_nchw = false});
}

void array_to_nchw(const cpu_team *cpu, tensor_layout layout, int64_t n, tensor_shape shape,
                   const float *from, float *nchw)
{
    convert(cpu, (layout_job){cpu->kernels, layout, n, shape, from, nchw, .to_nchw = true});
}
