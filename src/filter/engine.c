#include "base/memory.h"
#include "filter/bank.h"
#include "filter/cpu_engine.h"
#include "io/raster.h"

enum { ENGINE, WEIGHTS, SCRATCH, ROOTS, SPECTRA, TILES, PARTS };

typedef struct {
    int64_t start[PARTS + 1], scratch_bytes;
} engine_layout;

static engine_layout lay_out(const filter_method *m, int64_t k, int threads)
{
    const bool fft = m->algorithm == FILTER_FFT, separable = m->algorithm == FILTER_SEPARABLE;
    engine_layout layout = {.scratch_bytes = fft         ? fft_scratch_bytes(m)
                                             : separable ? separable_scratch_bytes(m)
                                                         : 0};
    const int64_t bytes[PARTS] = {
        [ENGINE] = sizeof(filter_engine),
        [WEIGHTS] = k * (separable ? m->r + m->s : m->r * m->s) * m->value_bytes,
        [SCRATCH] = threads * layout.scratch_bytes,
        [ROOTS] = fft ? 2 * (m->tile_h + m->tile_w) * m->value_bytes : 0,
        [SPECTRA] = fft ? k * fft_spectrum_bytes(m) : 0,
        [TILES] = fft ? fft_tile_count(m, k, threads) * fft_tile_bytes(m) : 0,
    };
    for (int i = 0; i < PARTS; i++)
        layout.start[i + 1] = layout.start[i] + round_up(bytes[i], 64);
    return layout;
}

int64_t filter_engine_bytes(const filter_method *method, int64_t k, int threads)
{
    return lay_out(method, k, threads).start[PARTS];
}

static void take_weights(const filter_engine *e, const double *weights)
{
    const filter_method *m = &e->method;
    const bool separable = m->algorithm == FILTER_SEPARABLE;
    const int64_t count = separable ? m->r + m->s : m->r * m->s;
    double *const factors = (double *)e->scratch;
    for (int64_t f = 0; f < e->k; f++, weights += m->r * m->s) {
        if (separable)
            filter_factor(weights, m->r, m->s, m->value_bytes, factors, factors + m->r);
        for (int64_t i = 0; i < count; i++)
            set_real_at(e->weights, m->value_bytes, f * count + i,
                        separable ? factors[i] : weights[i]);
    }
}

pleat_status filter_engine_create(const cpu_team *cpu, const filter_method *method,
                                  const double *weights, int64_t k, filter_engine **engine,
                                  pleat_error *error)
{
    const engine_layout layout = lay_out(method, k, cpu->threads);
    *engine = memory_alloc(layout.start[PARTS]);
    if (!*engine)
        return FAIL_MEMORY(error, layout.start[PARTS], "preparing the filters");
    char *const memory = (char *)*engine;
    **engine = (filter_engine){
        .method = *method,
        .kernels = method->value_bytes == 8 ? cpu->kernels->filter_fp64 : cpu->kernels->filter_fp32,
        .threads = cpu->threads,
        .k = k,
        .weights = memory + layout.start[WEIGHTS],
        .scratch = memory + layout.start[SCRATCH],
        .scratch_bytes = layout.scratch_bytes,
        .roots = memory + layout.start[ROOTS],
        .spectra = memory + layout.start[SPECTRA],
        .tiles = memory + layout.start[TILES],
    };
    take_weights(*engine, weights);
    if (method->algorithm == FILTER_FFT)
        fft_prepare(*engine);
    return PLEAT_OK;
}

void filter_engine_destroy(filter_engine *engine)
{
    free(engine);
}

bool filter_engine_run(const filter_engine *engine, const filter_block *block)
{
    if (engine->method.algorithm == FILTER_FFT)
        return run_fft(engine, block);
    (engine->method.algorithm == FILTER_DIRECT ? run_direct : run_separable)(engine, block);
    return false;
}

filter_block block_part(const filter_method *m, const filter_block *block, range rows, range cols)
{
    const int size = m->value_bytes;
    filter_block part = *block;
    part.in = (const char *)block->in + (rows.first * block->in_row + cols.first) * size;
    part.out = (char *)block->out + (rows.first * block->out_row + cols.first) * size;
    part.rows = range_size(rows);
    part.cols = range_size(cols);
    return part;
}
