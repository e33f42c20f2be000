/* The filter's engine on a GPU. Each block is copied there, and its results back, where an engine
 * on the CPU corrects those that are not accurate enough. */
#include <math.h>

#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "filter/backend.h"
#include "filter/gpu/fft.h"
#include "formats/raster.h"

/* Longer sums take several launches, which rounds far less. */
enum { PART_ROWS = 256, PART_COLS = 128 };

typedef struct {
    gpu *gpu;
    filter_method method;
    int64_t k;
    int64_t words; /* floats that one value takes */
    float *weights, *in, *out;
    float *middle; /* between the two passes of separable filters, whose weights are [k][r + s] */
    gpu_fft *fft;
    filter_engine *corrector;
} gpu_filter;

static pleat_status upload_weights(gpu_filter *f, const double *weights, pleat_error *error)
{
    const int64_t count = f->k * method_weights(&f->method), floats = count * f->words;
    TRY(gpu_alloc(f->gpu, floats, "the filters", &f->weights, error));
    float *values = floats_alloc(floats);
    if (!values)
        return FAIL_MEMORY(error, float_bytes(floats), "preparing the filters");
    for (int64_t i = 0; i < count; i++)
        set_real_at(values, f->method.value_bytes, i, weights[i]);
    const pleat_status status = gpu_upload(f->gpu, f->weights, values, floats, error);
    free(values);
    return status;
}

static int64_t input_floats(const gpu_filter *f, const filter_block *b)
{
    const filter_method *m = &f->method;
    return ((b->planes + m->t - 2) * b->in_plane + (b->rows + m->r - 2) * b->in_row + b->cols +
            m->s - 1) *
           f->words;
}

static pleat_status create(const compute_device *device, const filter_method *method,
                           const double *weights, int64_t k, const filter_block *largest,
                           void **engine, pleat_error *error)
{
    gpu *g = device->gpu;
    gpu_filter *f = *engine = malloc(sizeof *f);
    if (!f)
        return FAIL_MEMORY(error, sizeof *f, "preparing the filters");
    *f = (gpu_filter){.gpu = g, .method = *method, .k = k, .words = method->value_bytes / 4};
    if (f->words == 2)
        TRY(gpu_require_fp64(g, "an fp64 image", error));
    if (max64(largest->rows + method->r, largest->cols + method->s) > GPU_MAX_FLOATS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a device takes sides of under 2^30 pixels");
    const int64_t column = k * largest->rows * f->words;
    TRY(gpu_alloc(g, input_floats(f, largest), "a band of the image", &f->in, error));
    TRY(gpu_alloc(g, column * largest->cols, "a band of the result", &f->out, error));
    if (method->algorithm == FILTER_SEPARABLE)
        TRY(gpu_alloc(g, column * (largest->cols + method->s - 1), "a band of the result",
                      &f->middle, error));
    TRY(filter_engine_create(&device->cpu, method, weights, k, ENGINE_CORRECTS, &f->corrector,
                             error));
    TRY(upload_weights(f, weights, error));
    return method->algorithm == FILTER_FFT
               ? gpu_fft_create(g, method, f->weights, k, largest, &f->fft, error)
               : PLEAT_OK;
}

static void destroy(void *engine)
{
    gpu_filter *f = engine;
    if (f) {
        gpu_fft_destroy(f->fft);
        filter_engine_destroy(f->corrector);
        gpu_free(f->gpu, f->weights);
        gpu_free(f->gpu, f->in);
        gpu_free(f->gpu, f->out);
        gpu_free(f->gpu, f->middle);
    }
    free(f);
}

/* Results lie without gaps. */
static void correlate(const gpu_filter *f, bank_params p, const float *in, const float *weights,
                      float *out)
{
    p.filters = (int)f->k;
    p.group_filters = p.in_filter ? 1 : BANK_FILTERS;
    p.weights_filter = method_weights(&f->method);
    p.weights_row = p.s;
    p.out_row = p.cols;
    p.out_filter = p.rows * p.out_row;
    const gpu_kernel kernel = {PROGRAM_BANK, f->words == 2, "correlate_bank"};
    const gpu_grid grid = {
        {ceil_div(p.cols, WARP), ceil_div(p.rows, BANK_ROWS), ceil_div(f->k, p.group_filters)},
        GROUP_THREADS};
    const int64_t r = p.r, s = p.s;
    for (int64_t i = 0; i < r; i += PART_ROWS) {
        for (int64_t j = 0; j < s; j += PART_COLS, p.adds = 1) {
            p.r = (int)min64(PART_ROWS, r - i);
            p.s = (int)min64(PART_COLS, s - j);
            GPU_LAUNCH(f->gpu, kernel, grid, p, in + (i * p.in_row + j) * f->words,
                       weights + (i * s + j) * f->words, out);
        }
    }
}

static pleat_status run_plane(const gpu_filter *f, const filter_block *b, int64_t z,
                              const double **circular_rms, pleat_error *error)
{
    const int rows = (int)b->rows, cols = (int)b->cols, r = (int)f->method.r, s = (int)f->method.s;
    const int wide = cols + s - 1;
    const float *const in = f->in + z * b->in_plane * f->words;
    if (f->fft) {
        TRY(gpu_fft_run(f->fft, b, in, f->out, circular_rms, error));
    } else if (f->middle) {
        correlate(f, (bank_params){rows, wide, r, 1, .in_row = b->in_row}, in, f->weights,
                  f->middle);
        correlate(f, (bank_params){rows, cols, 1, s, .in_row = wide, .in_filter = b->rows * wide},
                  f->middle, f->weights + r * f->words, f->out);
    } else {
        for (int64_t i = 0; i < f->method.t; i++)
            correlate(f, (bank_params){rows, cols, r, s, .in_row = b->in_row, .adds = i > 0},
                      in + i * b->in_plane * f->words, f->weights + i * r * s * f->words, f->out);
    }
    const int64_t floats = b->rows * b->cols * f->words;
    for (int64_t k = 0; k < f->k; k++)
        TRY(gpu_download(f->gpu, block_result(&f->method, b, k, z, 0, 0), f->out + k * floats,
                         floats, error));
    return PLEAT_OK;
}

static pleat_status run(void *engine, const filter_block *b, bool *met_outliers, pleat_error *error)
{
    const gpu_filter *f = engine;
    const double *circular_rms = NULL;
    TRY(gpu_upload(f->gpu, f->in, b->in, input_floats(f, b), error));
    for (int64_t z = 0; z < b->planes; z++)
        TRY(run_plane(f, b, z, &circular_rms, error));
    return filter_engine_run(f->corrector, b, circular_rms, met_outliers, error);
}

/* From a data sheet: a transform moves its tile four times, and wastes part of each access when a
 * strip has few columns. */
static double fft_cost(const filter_method *m, fft_work work)
{
    const double k = work.filters, points = (double)(m->tile_h * m->tile_w);
    const double waste = fmax(1, 2 * (double)m->tile_h / (double)gpu_fft_longest_side(4));
    const double transform = points * m->value_bytes / 4 *
                             ((has_fp16_spectra(m) ? 1.4 : 2.4) * waste + 0.07 * log2(points));
    return transform * (work.pairs * (ceil(k / work.set) + k) + k);
}

/* Enough to fill a GPU, and for each filter's copy to outweigh its start. */
static int64_t good_band_bytes(int threads)
{
    return 128 * MIB;
}

const filter_backend filter_on_gpu = {
    .largest_odd_factor = 1,
    .tile_sides = "on a device 16",
    .longest_tile_side = gpu_fft_longest_side,
    .fft_cost = fft_cost,
    /* Its costs are not fitted, and its FFT leaves the hard parts of an image to the CPU. */
    .chooses_fft = false,
    .band_bytes = good_band_bytes,
    .create = create,
    .run = run,
    .destroy = destroy,
};
