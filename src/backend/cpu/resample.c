/* A task makes one piece of each of a band of rows. It resamples source rows along W into a small
 * cache, and blends those, so that enlarging costs little more than writing the result. For
 * planes, the cached rows are transposed, and those are the fewer. */
#include "backend/cpu/resample.h"

#include "base/memory.h"
#include "tensor/shape.h"

enum { PIECE_VALUES = 2048, TASK_VALUES = 16384, LEAST_BAND = 32, MOST_SLOTS = MOST_BLENDED_ROWS };

/* Each plane is a stream of writes, which should be long. */
enum { PLANAR_PIECE_VALUES = 32768 };

typedef struct {
    const resample_kernels *kernels, *in_floats;
    const kernel_table *table;
    value_type type;
    const resampling *r;
    const void *from;
    void *to;
    float *scratch;
    int64_t rows, band_rows;      /* of the result, in all images */
    int64_t piece_pixels, pieces; /* of a row */
    int64_t slots, slot_floats;   /* a thread has one more, for sums of many terms */
    int64_t pitch;                /* between the channels of a slot, for planes; else 0 */
    bool stream;
} resample_job;

bool resamples_to_planes(const resampling *r)
{
    return r->channels > 1 && r->channels <= PLANAR_PIECE_VALUES / LINE &&
           r->axes[AXIS_W].out >= LINE &&
           r->axes[AXIS_D].most_taps * r->axes[AXIS_H].most_taps <= MOST_SLOTS;
}

static resample_job job_of(const resampling *r, bool to_planes)
{
    const int64_t width = r->axes[AXIS_W].out;
    resample_job job = {
        .r = r,
        .piece_pixels =
            even_block(width, (to_planes ? PLANAR_PIECE_VALUES : PIECE_VALUES) / r->channels),
        .slots = clamp64(r->axes[AXIS_D].most_taps * r->axes[AXIS_H].most_taps, 1, MOST_SLOTS)};
    job.pieces = ceil_div(width, job.piece_pixels);
    job.pitch = to_planes ? odd_lines(job.piece_pixels) : 0;
    job.slot_floats = odd_lines(max64(job.piece_pixels, job.pitch) * r->channels + LINE);
    return job;
}

int64_t cpu_resample_scratch(const cpu_team *cpu, const resampling *r, bool to_planes)
{
    const resample_job job = job_of(r, to_planes);
    return cpu->threads * (job.slots + 1) * job.slot_floats;
}

/* The slot that has gone unused for longest is the next to be filled. */
typedef struct {
    const resample_job *job;
    range pixels;
    float *memory;
    int64_t clock, rows[MOST_SLOTS], last_use[MOST_SLOTS]; /* an empty slot has never been used */
} row_cache;

static const float *resampled_row(row_cache *c, int64_t row)
{
    const resample_job *job = c->job;
    int64_t slot = 0, oldest = 0;
    for (; slot < job->slots && !(c->last_use[slot] && c->rows[slot] == row); slot++)
        oldest = c->last_use[slot] < c->last_use[oldest] ? slot : oldest;
    if (slot == job->slots) {
        const int64_t row_values = job->r->axes[AXIS_W].in * job->r->channels;
        const int64_t channels = job->r->channels;
        c->rows[slot = oldest] = row;
        float *kept = c->memory + slot * job->slot_floats,
              *made = job->pitch ? c->memory + job->slots * job->slot_floats : kept;
        job->kernels->along_row(job->r, c->pixels, value_at(job->type, job->from, row * row_values),
                                made);
        const transposition t =
            plain_transposition(channels, range_size(c->pixels), job->pitch, channels);
        if (job->pitch)
            job->table->from_lines(&t, made, kept);
    }
    c->last_use[slot] = ++c->clock;
    return c->memory + slot * job->slot_floats;
}

static void make_row(row_cache *c, int64_t image, int64_t d, int64_t h, void *to)
{
    const resample_job *job = c->job;
    const axis_taps *planes = &job->r->axes[AXIS_D], *lines = &job->r->axes[AXIS_H];
    const int64_t count = range_size(c->pixels) * job->r->channels;
    float *partial = c->memory + job->slots * job->slot_floats, weights[MOST_SLOTS + 1];
    const float *rows[MOST_SLOTS + 1];
    int64_t terms = 0, cached = 0;
    for (int64_t i = planes->starts[d]; i < planes->starts[d + 1]; i++) {
        const int64_t first = (image * planes->in + planes->sources[i]) * lines->in;
        for (int64_t j = lines->starts[h]; j < lines->starts[h + 1]; j++, cached++) {
            if (cached == job->slots) {
                job->in_floats->blend_rows(rows, weights, terms, partial, count);
                rows[0] = partial;
                weights[0] = 1;
                terms = 1;
                cached = 0;
            }
            rows[terms] = resampled_row(c, first + lines->sources[j]);
            weights[terms++] = planes->weights[i] * lines->weights[j];
        }
    }
    if (terms == 0) {
        for (int64_t i = 0; i < max64(count, job->pitch * job->r->channels); i++)
            partial[i] = job->r->fill;
        rows[0] = partial;
        weights[terms++] = 1;
    }
    if (job->pitch)
        job->kernels->blend_planes(&(plane_blend){
            rows, weights, terms, range_size(c->pixels), job->r->channels, job->pitch,
            planes->out * lines->out * job->r->axes[AXIS_W].out, to, job->stream});
    else
        job->kernels->blend_rows(rows, weights, terms, to, count);
}

static void make_band(const void *shared, int64_t item, int thread)
{
    const resample_job *job = shared;
    const resampling *r = job->r;
    const int64_t depth = r->axes[AXIS_D].out, height = r->axes[AXIS_H].out,
                  width = r->axes[AXIS_W].out;
    row_cache cache = {job, block_range(item % job->pieces, job->piece_pixels, width),
                       .memory = job->scratch + thread * (job->slots + 1) * job->slot_floats};
    const range band = block_range(item / job->pieces, job->band_rows, job->rows);
    for (int64_t row = band.first; row < band.end; row++) {
        const int64_t image = row / height / depth, pixel = row * width + cache.pixels.first,
                      at = job->pitch ? pixel + image * depth * height * width * (r->channels - 1)
                                      : pixel * r->channels;
        make_row(&cache, image, row / height % depth, row % height,
                 value_at(job->type, job->to, at));
    }
}

void cpu_resample(const cpu_team *cpu, value_type type, const resampling *r, int64_t images,
                  const void *from, void *to, bool to_planes, float *scratch)
{
    resample_job job = job_of(r, to_planes);
    job.table = cpu->kernels;
    job.kernels = resample_kernels_for(cpu->kernels, type);
    job.in_floats = resample_kernels_for(cpu->kernels, VALUES_FP32);
    job.type = type;
    job.from = from;
    job.to = to;
    job.scratch = scratch;
    job.rows = images * r->axes[AXIS_D].out * r->axes[AXIS_H].out;
    /* No layer reads planes, so there is no point in keeping large ones in cache. */
    job.stream = to_planes && float_bytes(job.rows * r->axes[AXIS_W].out * r->channels) > MIB;
    if (job.rows == 0)
        return;
    const int64_t each_thread = ceil_div(job.rows, ceil_div(cpu->threads, job.pieces));
    job.band_rows =
        even_block(job.rows, min64(max64(LEAST_BAND, TASK_VALUES / job.slot_floats), each_thread));
    parallel_for_nearby(cpu->threads, ceil_div(job.rows, job.band_rows) * job.pieces, make_band,
                        &job);
}
