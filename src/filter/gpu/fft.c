/* A batch of pairs of tiles is transformed once, and then multiplied and transformed back for all
 * filters together. kernels/spectra.cl has the kernels, and filter/fp16_spectra.h the reason for
 * the measures that 16-bit spectra take. */
#include "filter/gpu/fft.h"

#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "filter/fp16_spectra.h"

/* Of the products of a batch: enough to outweigh the wait that ends it. */
#define BATCH_FLOATS (32 * MIB)

struct gpu_fft {
    gpu *gpu;
    filter_method method;
    int64_t k, batch, strips; /* pairs of a batch, and strips of a tile */
    spectra_params params;
    /* On the device: */
    float *roots, *filters, *images, *products;
    float *notes;
    /* On the host: */
    float *host_notes;
    double *circular_rms;
};

/* What the host and the kernels tell each other of a batch. The two measures, of two floats each,
 * are by filter, pair and strip. */
enum { FILLS, WHOLE, KEPT = WHOLE + 2, NOTES = KEPT + 2 };

static int64_t note_offset(const gpu_fft *f, int kind)
{
    return kind * f->k * f->batch * f->strips;
}

static float *notes(const gpu_fft *f, int kind)
{
    return f->notes + note_offset(f, kind);
}

int64_t gpu_fft_longest_side(int value_bytes)
{
    return SPECTRA_BYTES / 2 / value_bytes;
}

static int64_t tile_floats(const gpu_fft *f, spectrum_type type)
{
    const int64_t points = f->method.tile_h * f->method.tile_w;
    return type == SPECTRUM_FP16 ? points + f->strips * WARP : points * f->method.value_bytes / 2;
}

static gpu_kernel kernel_of(const gpu_fft *f, spectrum_type type, const char *entry)
{
    const int wide = f->method.value_bytes == 8 ? SPECTRA_FP64 : SPECTRA_FP32;
    return (gpu_kernel){PROGRAM_SPECTRA, type == SPECTRUM_FP16 ? SPECTRA_FP16 : wide, entry};
}

static spectra_params params_of(const gpu_fft *f, const filter_block *b, range pairs)
{
    spectra_params p = f->params;
    p.rows = (int)b->rows;
    p.cols = (int)b->cols;
    p.across = (int)pairs_across(&f->method, b);
    p.first_pair = (int)pairs.first;
    p.pairs = (int)range_size(pairs);
    p.row_stride = b->in_row;
    return p;
}

/* It overwrites the products. */
static void transform(const gpu_fft *f, spectra_params p, int64_t count, const float *pixels,
                      const float *fills, float *spectra)
{
    const gpu_grid grid = {{f->strips, p.pairs, count}, GROUP_THREADS};
    GPU_LAUNCH(f->gpu, kernel_of(f, SPECTRUM_WHOLE, "rows_forward"), grid, p, pixels, fills,
               f->roots, f->products);
    GPU_LAUNCH(f->gpu, kernel_of(f, f->method.spectra, "columns_forward"), grid, p, f->products,
               f->roots, spectra, notes(f, WHOLE));
}

/* A filter is an image with one result. Its spectrum carries the inverse transform's factor. */
static void transform_filters(const gpu_fft *f, const float *weights)
{
    const filter_method *m = &f->method;
    spectra_params p =
        params_of(f, &(filter_block){.rows = 1, .cols = 1, .in_row = m->s}, (range){0, 1});
    p.filter_stride = m->r * m->s;
    p.scale = 1 / (float)(m->tile_h * m->tile_w);
    transform(f, p, f->k, weights, NULL, f->filters);
}

static int64_t groups_of_results(const gpu_fft *f)
{
    return ceil_div(f->params.step_h, f->method.tile_h / f->strips);
}

static void multiply(const gpu_fft *f, spectra_params p, float *out)
{
    gpu_grid grid = {{f->strips, p.pairs, f->k}, GROUP_THREADS};
    p.row_stride = p.cols;
    p.filter_stride = (int64_t)p.rows * p.cols;
    GPU_LAUNCH(f->gpu, kernel_of(f, f->method.spectra, "columns_inverse"), grid, p, f->images,
               f->filters, f->roots, f->products, notes(f, WHOLE));
    grid.groups[0] = groups_of_results(f);
    GPU_LAUNCH(f->gpu, kernel_of(f, f->method.spectra, "rows_inverse"), grid, p, f->products,
               f->roots, out, notes(f, KEPT));
}

static pleat_status upload_roots(gpu_fft *f, pleat_error *error)
{
    const int64_t n = (int64_t)1 << f->params.log_roots, floats = n * f->method.value_bytes / 2;
    TRY(gpu_alloc(f->gpu, floats, "the filters", &f->roots, error));
    float *roots = floats_alloc(floats);
    if (!roots)
        return FAIL_MEMORY(error, float_bytes(floats), "preparing the filters");
    write_roots(roots, n, f->method.value_bytes);
    const pleat_status status = gpu_upload(f->gpu, f->roots, roots, floats, error);
    free(roots);
    return status;
}

static int log_of(int64_t power)
{
    return __builtin_ctzll((uint64_t)power);
}

pleat_status gpu_fft_create(gpu *g, const filter_method *m, const float *weights, int64_t k,
                            const filter_block *largest, gpu_fft **made, pleat_error *error)
{
    gpu_fft *f = *made = malloc(sizeof *f);
    if (!f)
        return FAIL_MEMORY(error, sizeof *f, "preparing the filters");
    const int64_t points = min64(m->tile_h * m->tile_w, gpu_fft_longest_side(m->value_bytes));
    *f = (gpu_fft){g, *m, k, .strips = m->tile_h * m->tile_w / points};
    f->params = (spectra_params){.log_h = log_of(m->tile_h),
                                 .log_w = log_of(m->tile_w),
                                 .log_points = log_of(points),
                                 .log_roots = log_of(max64(m->tile_h, m->tile_w)),
                                 .r = (int)m->r,
                                 .s = (int)m->s,
                                 .step_h = (int)method_row_unit(m),
                                 .step_w = (int)method_tile_cols(m),
                                 .scale = 1};
    const int64_t wide = tile_floats(f, SPECTRUM_WHOLE), pairs = block_pairs(m, largest);
    if (pairs > INT32_MAX)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a device takes bands of under 2^31 tiles");
    f->batch = even_block(pairs, min64(BATCH_FLOATS, g->max_floats) / k / wide);
    TRY(gpu_alloc(g, k * tile_floats(f, m->spectra), "the filters' spectra", &f->filters, error));
    TRY(gpu_alloc(g, f->batch * wide, "the image's spectra", &f->images, error));
    TRY(gpu_alloc(g, k * f->batch * wide, "the results' spectra", &f->products, error));
    TRY(gpu_alloc(g, note_offset(f, NOTES), "the results' spectra", &f->notes, error));
    f->host_notes = floats_alloc(note_offset(f, NOTES));
    f->circular_rms = memory_zeroed(has_fp16_spectra(m) ? pairs * k : 0, sizeof(double));
    if (!f->host_notes || !f->circular_rms)
        return FAIL_MEMORY(error, float_bytes(note_offset(f, NOTES)), "preparing the filters");
    TRY(upload_roots(f, error));
    transform_filters(f, weights);
    return PLEAT_OK;
}

void gpu_fft_destroy(gpu_fft *f)
{
    if (!f)
        return;
    float *const arrays[] = {f->roots, f->filters, f->images, f->products, f->notes};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        gpu_free(f->gpu, arrays[i]);
    free(f->host_notes);
    free(f->circular_rms);
    free(f);
}

static pleat_status upload_fills(const gpu_fft *f, const filter_block *block, range pairs,
                                 pleat_error *error)
{
    const filter_method *m = &f->method;
    for (int64_t i = pairs.first; i < pairs.end; i++) {
        const filter_block pair = pair_block(m, block, i);
        f->host_notes[i - pairs.first] = sampled_mean(m, &pair);
    }
    return gpu_upload(f->gpu, notes(f, FILLS), f->host_notes, range_size(pairs), error);
}

static double sum_of_squares(const gpu_fft *f, int kind, int64_t tile, int64_t groups)
{
    const float *const measures = f->host_notes + note_offset(f, kind) + 2 * tile * f->strips;
    double sum = 0;
    for (int64_t i = 0; i < groups; i++)
        sum += (double)measures[2 * i] * measures[2 * i] * measures[2 * i + 1];
    return sum;
}

/* The whole is measured before the unscaled transform of its rows. */
static pleat_status read_measures(const gpu_fft *f, range pairs, pleat_error *error)
{
    TRY(gpu_download(f->gpu, f->host_notes + note_offset(f, WHOLE), notes(f, WHOLE),
                     note_offset(f, NOTES - WHOLE), error));
    for (int64_t filter = 0, tile = 0; filter < f->k; filter++)
        for (int64_t pair = pairs.first; pair < pairs.end; pair++, tile++)
            f->circular_rms[pair * f->k + filter] = fp16_circular_rms(
                &f->method, sum_of_squares(f, WHOLE, tile, f->strips) * (double)f->method.tile_w,
                sum_of_squares(f, KEPT, tile, groups_of_results(f)));
    return PLEAT_OK;
}

pleat_status gpu_fft_run(const gpu_fft *f, const filter_block *block, const float *in, float *out,
                         const double **circular_rms, pleat_error *error)
{
    const bool in_fp16 = has_fp16_spectra(&f->method);
    const int64_t count = block_pairs(&f->method, block);
    for (int64_t i = 0; i * f->batch < count; i++) {
        const range pairs = block_range(i, f->batch, count);
        const spectra_params p = params_of(f, block, pairs);
        if (in_fp16)
            TRY(upload_fills(f, block, pairs, error));
        transform(f, p, 1, in, in_fp16 ? notes(f, FILLS) : NULL, f->images);
        multiply(f, p, out);
        if (in_fp16)
            TRY(read_measures(f, pairs, error));
    }
    *circular_rms = in_fp16 ? f->circular_rms : NULL;
    return PLEAT_OK;
}
