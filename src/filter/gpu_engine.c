#include "filter/gpu_engine.h"

#include "base/memory.h"
#include "filter/bank.h"
#include "filter/gpu_fft.h"
#include "filter/outliers.h"
#include "gpu/gpu.h"
#include "io/raster.h"

struct gpu_filter {
    gpu *gpu;
    filter_method method;
    int64_t k;
    int64_t words; /* floats that one value takes */
    float *weights, *in, *out;
    float *middle; /* between the two passes of separable filters, whose weights are [k][r + s] */
    gpu_fft *fft;
};

static int64_t filter_weights(const filter_method *m)
{
    return m->algorithm == FILTER_SEPARABLE ? m->r + m->s : m->r * m->s;
}

static pleat_status upload_weights(gpu_filter *f, const double *weights, pleat_error *error)
{
    const filter_method *m = &f->method;
    const bool separable = m->algorithm == FILTER_SEPARABLE;
    const int64_t count = filter_weights(m);
    TRY(gpu_alloc(f->gpu, f->k * count * f->words, "the filters", &f->weights, error));
    double *factors = memory_zeroed(m->r + m->s + f->k * count, sizeof(double));
    if (!factors)
        return FAIL_MEMORY(error, 8 * f->k * count, "preparing the filters");
    void *values = factors + m->r + m->s;
    for (int64_t k = 0; k < f->k; k++, weights += m->r * m->s) {
        if (separable)
            filter_factor(weights, m->r, m->s, m->value_bytes, factors, factors + m->r);
        for (int64_t i = 0; i < count; i++)
            set_real_at(values, m->value_bytes, k * count + i, (separable ? factors : weights)[i]);
    }
    const pleat_status status =
        gpu_upload(f->gpu, f->weights, values, f->k * count * f->words, error);
    free(factors);
    return status;
}

static int64_t input_floats(const gpu_filter *f, const filter_block *b)
{
    return ((b->rows + f->method.r - 2) * b->in_row + b->cols + f->method.s - 1) * f->words;
}

pleat_status gpu_filter_create(gpu *g, const filter_method *method, const double *weights,
                               int64_t k, const filter_block *largest, gpu_filter **made,
                               pleat_error *error)
{
    gpu_filter *f = *made = malloc(sizeof *f);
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
    TRY(upload_weights(f, weights, error));
    return method->algorithm == FILTER_FFT
               ? gpu_fft_create(g, method, f->weights, k, largest, &f->fft, error)
               : PLEAT_OK;
}

void gpu_filter_destroy(gpu_filter *f)
{
    if (f) {
        gpu_fft_destroy(f->fft);
        gpu_free(f->gpu, f->weights);
        gpu_free(f->gpu, f->in);
        gpu_free(f->gpu, f->out);
        gpu_free(f->gpu, f->middle);
    }
    free(f);
}

/* Results lie without gaps, unless their strides are given. */
static void correlate(const gpu_filter *f, bank_params p, const float *in, const float *weights,
                      float *out)
{
    p.filters = (int)f->k;
    p.group_filters = p.in_filter ? 1 : BANK_FILTERS;
    p.weights_filter = filter_weights(&f->method);
    p.out_row = p.out_row ? p.out_row : p.cols;
    p.out_filter = p.out_filter ? p.out_filter : p.rows * p.out_row;
    const gpu_kernel kernel = {PROGRAM_BANK, f->words == 2, "correlate_bank"};
    const gpu_grid grid = {
        {ceil_div(p.cols, WARP), ceil_div(p.rows, BANK_ROWS), ceil_div(f->k, p.group_filters)},
        GROUP_THREADS};
    GPU_LAUNCH(f->gpu, kernel, grid, p, in, weights, out);
}

typedef struct {
    const gpu_filter *f;
    const filter_block *block;
    bool met_outliers;
} repair_job;

static void sum_around_huge(void *repair, range rows, range cols)
{
    repair_job *job = repair;
    const gpu_filter *f = job->f;
    const filter_method *m = &f->method;
    const filter_block *b = job->block, pair = block_part(m, b, rows, cols);
    const range reach = reach_of_huge(m, &pair, (range){0, pair.rows});
    const int64_t left = cols.first + reach.first;
    job->met_outliers = true;
    if (range_size(reach) > 0)
        correlate(f,
                  (bank_params){(int)pair.rows, (int)range_size(reach), (int)m->r, (int)m->s,
                                .in_row = b->in_row, .out_row = b->cols,
                                .out_filter = b->rows * b->cols},
                  f->in + (rows.first * b->in_row + left) * f->words, f->weights,
                  f->out + (rows.first * b->cols + left) * f->words);
}

static pleat_status mark_nan(const gpu_filter *f, const filter_block *b, pleat_error *error)
{
    int64_t *scratch = memory_zeroed(b->cols, sizeof *scratch);
    if (!scratch)
        return FAIL_MEMORY(error, 8 * b->cols, "a band of the result");
    spread_nan(&f->method, f->k, b, scratch);
    free(scratch);
    return PLEAT_OK;
}

pleat_status gpu_filter_run(const gpu_filter *f, const filter_block *b, bool *met_outliers,
                            pleat_error *error)
{
    repair_job repair = {f, b, false};
    const int rows = (int)b->rows, cols = (int)b->cols, r = (int)f->method.r, s = (int)f->method.s;
    const int wide = cols + s - 1;
    TRY(gpu_upload(f->gpu, f->in, b->in, input_floats(f, b), error));
    if (f->fft) {
        TRY(gpu_fft_run(f->fft, &(gpu_fft_job){b, f->in, f->out, sum_around_huge, &repair}, error));
    } else if (f->middle) {
        correlate(f, (bank_params){rows, wide, r, 1, .in_row = b->in_row}, f->in, f->weights,
                  f->middle);
        correlate(f, (bank_params){rows, cols, 1, s, .in_row = wide, .in_filter = b->rows * wide},
                  f->middle, f->weights + r * f->words, f->out);
    } else {
        correlate(f, (bank_params){rows, cols, r, s, .in_row = b->in_row}, f->in, f->weights,
                  f->out);
    }
    const int64_t floats = b->rows * b->cols * f->words;
    for (int64_t k = 0; k < f->k; k++)
        TRY(gpu_download(f->gpu, (float *)b->out + k * b->out_filter * f->words,
                         f->out + k * floats, floats, error));
    *met_outliers |= repair.met_outliers;
    return repair.met_outliers ? mark_nan(f, b, error) : PLEAT_OK;
}
