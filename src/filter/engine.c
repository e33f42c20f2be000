#include "filter/engine.h"

#include "base/memory.h"
#include "filter/certify.h"
#include "formats/raster.h"

enum { ENGINE, PROFILES, PROFILE_ARRAYS, WEIGHTS, TRANSFORMED, SCRATCH, PARTS };

static int64_t scratch_bytes(const filter_method *m)
{
    return round_up(m->algorithm == FILTER_FFT
                        ? survey_bytes(m)
                        : max64(direct_scratch_bytes(m), extremes_scratch_bytes(m)),
                    64);
}

static void lay_out(const filter_method *m, int64_t k, int threads, int64_t start[PARTS + 1])
{
    const int64_t bytes[PARTS] = {
        [ENGINE] = sizeof(filter_engine),
        [PROFILES] = k * (int64_t)sizeof(filter_profile),
        [PROFILE_ARRAYS] = k * profile_bytes(m),
        [WEIGHTS] = m->algorithm == FILTER_FFT ? 0 : k * method_weights(m) * m->value_bytes,
        [TRANSFORMED] = m->algorithm == FILTER_WINOGRAD
                            ? k * winograd_filter_doubles(m) * (int64_t)sizeof(double)
                            : 0,
        [SCRATCH] = threads * scratch_bytes(m),
    };
    place_parts(bytes, PARTS, start);
}

int64_t filter_engine_bytes(const filter_method *method, int64_t k, int threads)
{
    int64_t start[PARTS + 1];
    lay_out(method, k, threads, start);
    return start[PARTS] + (method->algorithm == FILTER_FFT ? fft_bytes(method, k, threads) : 0);
}

int64_t filter_engine_reserve_bytes(const filter_method *method, int64_t k, int threads)
{
    return method->algorithm == FILTER_FFT ? fft_reserve_bytes(method, k, threads) : 0;
}

int64_t filter_engine_source_bytes(const filter_method *method, int threads)
{
    /* The band of a smaller tile stays in cache anyway. */
    const bool gains = method->algorithm == FILTER_FFT && method_planes(method) == 1 &&
                       !has_fp16_spectra(method) && fft_tile_bytes(method) > MIB;
    return gains ? source_room_bytes(method, threads) : 0;
}

typedef struct {
    const filter_engine *e;
    char *profile_arrays;
} intake;

static void take_filter(const void *job, int64_t filter, int thread)
{
    const intake *in = job;
    const filter_method *m = &in->e->method;
    const double *const weights = exact_weights(in->e, filter);
    const int64_t count = method_weights(m);
    in->e->profiles[filter] =
        profile_of(m, weights, in->profile_arrays + filter * profile_bytes(m));
    for (int64_t i = 0; m->algorithm != FILTER_FFT && i < count; i++)
        set_real_at(in->e->weights, m->value_bytes, filter * count + i, weights[i]);
    if (m->algorithm == FILTER_WINOGRAD)
        winograd_take_filter(in->e, filter);
}

pleat_status filter_engine_create(const cpu_team *cpu, const filter_method *method,
                                  const double *weights, int64_t k, engine_role role,
                                  filter_engine **engine, pleat_error *error)
{
    int64_t start[PARTS + 1];
    lay_out(method, k, cpu->threads, start);
    filter_engine *e = *engine = memory_alloc(start[PARTS]);
    if (!e)
        return FAIL_MEMORY(error, start[PARTS], "preparing the filters");
    char *const memory = (char *)e;
    *e = (filter_engine){
        .method = *method,
        .cpu = *cpu,
        .kernels = kernels_for_values(cpu, method->value_bytes),
        .deep = depth_kernels_for(cpu->kernels, method->value_bytes),
        .k = k,
        .computes = role == ENGINE_COMPUTES,
        .exact = weights,
        .profiles = (filter_profile *)(memory + start[PROFILES]),
        .weights = memory + start[WEIGHTS],
        .transformed = (double *)(memory + start[TRANSFORMED]),
        .scratch = memory + start[SCRATCH],
        .scratch_bytes = scratch_bytes(method),
    };
    parallel_for_exact(cpu->threads, k, take_filter, &(intake){e, memory + start[PROFILE_ARRAYS]});
    return e->computes && method->algorithm == FILTER_FFT
               ? fft_create(cpu, method, weights, k, &e->fft, error)
               : PLEAT_OK;
}

void filter_engine_destroy(filter_engine *engine)
{
    if (engine) {
        free(engine->fft);
        free(engine->source_room);
        free(engine->layer_room);
        free(engine->wide_fft);
    }
    free(engine);
}

pleat_status filter_engine_run(filter_engine *engine, const filter_block *block,
                               const double *circular_rms, bool *met_outliers, pleat_error *error)
{
    const fenv_t before = keep_denormals();
    pleat_status status = PLEAT_OK;
    if (engine->method.algorithm == FILTER_FFT)
        status = run_fft(engine, block, circular_rms, met_outliers, error);
    else
        run_direct(engine, block);
    fesetenv(&before);
    return status;
}
