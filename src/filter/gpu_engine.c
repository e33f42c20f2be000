#include "filter/gpu_engine.h"

#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "filter/gpu_fft.h"
#include "formats/raster.h"

/* Longer sums take several launches, which rounds far less. */
enum { PART_ROWS = 256, PART_COLS = 128 };

struct gpu_filter {
    gpu *gpu;
    filter_method method;
    int64_t k;
    int64_t words; /* floats that one value takes */
    float *weights, *in, *out;
    float *middle; /* between the two passes of separable filters, whose weights are [k][r + s] */
    gpu_fft *fft;
    filter_engine *corrector;
};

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
    return ((b->rows + f->method.r - 2) * b->in_row + b->cols + f->method.s - 1) * f->words;
}

pleat_status gpu_filter_create(gpu *g, const cpu_team *cpu, const filter_method *method,
                               const double *weights, int64_t k, const filter_block *largest,
                               gpu_filter **made, pleat_error *error)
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
    TRY(filter_engine_create(cpu, method, weights, k, false, &f->corrector, error));
    TRY(upload_weights(f, weights, error));
    return method->algorithm == FILTER_FFT
               ? gpu_fft_create(g, method, f->weights, k, largest, &f->fft, error)
               : PLEAT_OK;
}

void gpu_filter_destroy(gpu_filter *f)
{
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

pleat_status gpu_filter_run(const gpu_filter *f, const filter_block *b, bool *met_outliers,
                            pleat_error *error)
{
    const double *circular_rms = NULL;
    const int rows = (int)b->rows, cols = (int)b->cols, r = (int)f->method.r, s = (int)f->method.s;
    const int wide = cols + s - 1;
    TRY(gpu_upload(f->gpu, f->in, b->in, input_floats(f, b), error));
    if (f->fft) {
        TRY(gpu_fft_run(f->fft, b, f->in, f->out, &circular_rms, error));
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
    return filter_engine_run(f->corrector, b, circular_rms, met_outliers, error);
}
