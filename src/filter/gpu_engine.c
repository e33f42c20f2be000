#include "filter/gpu_engine.h"

#include "base/memory.h"
#include "filter/bank.h"
#include "gpu/gpu.h"
#include "io/raster.h"

struct gpu_filter {
    gpu *gpu;
    filter_method method;
    int64_t k;
    int64_t words; /* floats that one value takes */
    float *weights, *in, *out;
    float *middle; /* between the two passes of separable filters, whose weights are [k][r + s] */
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
    return upload_weights(f, weights, error);
}

void gpu_filter_destroy(gpu_filter *f)
{
    if (f) {
        gpu_free(f->gpu, f->weights);
        gpu_free(f->gpu, f->in);
        gpu_free(f->gpu, f->out);
        gpu_free(f->gpu, f->middle);
    }
    free(f);
}

static void correlate(const gpu_filter *f, bank_params p, const float *in, const float *weights,
                      float *out)
{
    p.filters = (int)f->k;
    p.group_filters = p.in_filter ? 1 : BANK_FILTERS;
    p.weights_filter = filter_weights(&f->method);
    p.out_filter = (int64_t)p.rows * p.cols;
    const gpu_kernel kernel = {PROGRAM_BANK, f->words == 2, "correlate_bank"};
    const gpu_grid grid = {
        {ceil_div(p.cols, WARP), ceil_div(p.rows, BANK_ROWS), ceil_div(f->k, p.group_filters)},
        GROUP_THREADS};
    GPU_LAUNCH(f->gpu, kernel, grid, p, in, weights, out);
}

pleat_status gpu_filter_run(const gpu_filter *f, const filter_block *b, pleat_error *error)
{
    const int rows = (int)b->rows, cols = (int)b->cols, r = (int)f->method.r, s = (int)f->method.s;
    const int wide = cols + s - 1;
    TRY(gpu_upload(f->gpu, f->in, b->in, input_floats(f, b), error));
    if (f->middle) {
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
    return PLEAT_OK;
}
