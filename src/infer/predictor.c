#include "infer/predictor.h"

#include "base/memory.h"
#include "base/stop.h"

static bool set_raw_scaling(pleat_predictor *p)
{
    const preprocessing *steps = &p->model->preprocessing;
    const int64_t channels = p->input.c;
    float *numbers = floats_alloc(2 * channels);
    if (!numbers)
        return false;
    p->raw_scaling = (preprocessing){.standardize = steps->standardize == PLEAT_STANDARDIZE_IMAGE
                                                        ? PLEAT_STANDARDIZE_IMAGE
                                                        : PLEAT_STANDARDIZE_CHANNEL,
                                     .mean = numbers,
                                     .deviation = numbers + channels};
    for (int64_t c = 0; c < channels; c++) {
        p->raw_scaling.mean[c] = UINT8_MAX * steps->mean[c];
        p->raw_scaling.deviation[c] = UINT8_MAX * steps->deviation[c];
    }
    return true;
}

static pleat_status set_up(pleat_predictor *p, pleat_error *error)
{
    TRY(engine_create_for(p->context, p->model, &(engine_setup){.batch = p->batch}, &p->engine,
                          error));
    p->input = engine_input(&p->engine, 0);
    p->output = engine_output(&p->engine, 0);
    const int64_t floats = p->batch * shape_values(p->output);
    p->outputs = memory_zeroed(round_up(floats, 2), sizeof(float));
    const bool ready = p->outputs && (!p->model->preprocessing.in_graph || set_raw_scaling(p));
    return comm_agree(&p->context->world,
                      ready ? PLEAT_OK
                            : FAIL_MEMORY(error, 4.0 * (double)floats, "the outputs of a batch"),
                      error);
}

pleat_status predictor_create(pleat_context *context, const pleat_model *model,
                              int64_t batch_images, pleat_predictor **made, pleat_error *error)
{
    pleat_predictor *p = malloc(sizeof *p);
    if (p)
        *p = (pleat_predictor){.context = context, .model = model, .batch = batch_images};
    pleat_status status = comm_agree(
        &context->world, p ? PLEAT_OK : FAIL_MEMORY(error, sizeof *p, "a predictor"), error);
    if (status == PLEAT_OK)
        status = set_up(p, error);
    if (status == PLEAT_OK)
        *made = p;
    else
        predictor_destroy(p);
    return status;
}

void predictor_destroy(pleat_predictor *p)
{
    if (p) {
        engine_free(&p->engine);
        free(p->outputs);
        free(p->raw_scaling.mean);
    }
    free(p);
}

static void request(const pleat_predictor *p, feed *f, const sample_run *run, int64_t first)
{
    if (first < run->count)
        feed_request(f, &(sample_run){run->order, run->first + first,
                                      min64(p->batch, run->count - first), run->epoch});
}

static pleat_status take_batch(feed *f, batch *samples, pleat_error *error)
{
    TRY(feed_take(f, samples, error));
    return stop_is_set(stop_watched_flag())
               ? FAIL(error, PLEAT_ERROR_STOPPED, "the network was stopped")
               : PLEAT_OK;
}

static pleat_status run_batches(pleat_predictor *p, feed *f, const sample_run *run,
                                share_sink *sink, void *user, pleat_error *error)
{
    request(p, f, run, 0);
    for (int64_t first = 0; first < run->count; first += p->batch) {
        batch samples;
        TRY(comm_agree(&p->context->world, take_batch(f, &samples, error), error));
        request(p, f, run, first + p->batch);
        const fed_batch fed = {&p->engine, &samples, NULL};
        float *own = p->outputs + samples.first * shape_values(p->output);
        step_work work = work_on(&fed);
        work.outputs = &own;
        engine_step(&p->engine, schedule_forward, &work);
        TRY(engine_finish(&p->engine, error));
        TRY(sink(user, &samples, first, p->outputs, error));
    }
    return PLEAT_OK;
}

pleat_status predictor_run_shares(pleat_predictor *p, const pleat_dataset *data,
                                  const preprocessing *steps, const sample_run *run,
                                  share_sink *sink, void *user, pleat_error *error)
{
    const sample_source source = {.data = data, .shape = p->input, .preprocessing = steps};
    feed f;
    pleat_status status = comm_agree(&p->context->world,
                                     feed_create(&p->context->cpu, &p->engine.grid.data, &source,
                                                 min64(p->batch, run->count), &f, error),
                                     error);
    if (status == PLEAT_OK && !comm_all_same(&p->context->world, data->images.count))
        status = FAIL(error, PLEAT_ERROR_ARGUMENT, "every rank must be given the same images");
    if (status == PLEAT_OK)
        status = run_batches(p, &f, run, sink, user, error);
    feed_free(&f);
    return status;
}

typedef struct {
    const pleat_predictor *p;
    output_sink *sink;
    void *user;
} gathering;

/* Sums of the bits, with zeros for the other ranks' images, gather the outputs exactly. */
static pleat_status gather(void *user, const batch *samples, int64_t first, float *outputs,
                           pleat_error *error)
{
    const gathering *g = user;
    const int64_t size = shape_values(g->p->output), pairs = ceil_div(samples->whole * size, 2),
                  own_end = (samples->first + samples->run.count) * size;
    floats_zero(outputs, samples->first * size);
    floats_zero(outputs + own_end, 2 * pairs - own_end);
    comm_all_reduce(&g->p->engine.grid.data, outputs, pairs, SUM_INT64);
    return g->sink(g->user, (range){first, first + samples->whole}, outputs, error);
}

pleat_status predictor_run(pleat_predictor *p, const pleat_dataset *data, bool raw,
                           output_sink *sink, void *user, pleat_error *error)
{
    const preprocessing *steps = &p->model->preprocessing;
    if (raw)
        steps = steps->in_graph ? &p->raw_scaling : NULL;
    return predictor_run_shares(p, data, steps, &(sample_run){.count = data->images.count}, gather,
                                &(gathering){p, sink, user}, error);
}
