#include "infer/predictor.h"

#include "base/memory.h"

static bool set_raw_scaling(pleat_predictor *p)
{
    const preprocessing *steps = &p->model->preprocessing;
    const int64_t channels = p->engine.input.c;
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
    TRY(engine_create(p->context, p->model, &(engine_setup){.batch = p->batch}, &p->engine, error));
    const int64_t floats = p->batch * shape_values(p->engine.output);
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

static void request(const pleat_predictor *p, feed *f, int64_t index)
{
    const range images = block_range(index, p->batch, f->source.data->n);
    if (range_size(images) > 0)
        feed_request(f, &(sample_run){.first = images.first, .count = range_size(images)});
}

/* Sums of the bits, with zeros for the other ranks' images, gather the outputs exactly. */
static void compute_outputs(pleat_predictor *p, const batch *samples)
{
    const int64_t size = shape_values(p->engine.output), pairs = ceil_div(samples->whole * size, 2);
    const comm *sharers = &p->engine.grid.data;
    if (sharers->size > 1)
        floats_zero(p->outputs, 2 * pairs);
    engine_forward(&p->engine, samples, p->outputs + samples->first * size);
    comm_all_reduce(sharers, p->outputs, pairs, SUM_INT64);
}

static pleat_status run_batches(pleat_predictor *p, feed *f, output_sink *sink, void *user,
                                pleat_error *error)
{
    const int64_t images = f->source.data->n;
    request(p, f, 0);
    for (int64_t index = 0; index * p->batch < images; index++) {
        batch samples;
        TRY(comm_agree(&p->context->world, feed_take(f, &samples, error), error));
        request(p, f, index + 1);
        compute_outputs(p, &samples);
        TRY(engine_finish(&p->engine, error));
        TRY(sink(user, block_range(index, p->batch, images), p->outputs, error));
    }
    return PLEAT_OK;
}

pleat_status predictor_run(pleat_predictor *p, const pleat_dataset *data, bool raw,
                           output_sink *sink, void *user, pleat_error *error)
{
    const preprocessing *steps = &p->model->preprocessing;
    if (raw)
        steps = steps->in_graph ? &p->raw_scaling : NULL;
    const sample_source source = {.data = data, .shape = p->engine.input, .preprocessing = steps};
    feed f;
    pleat_status status = comm_agree(&p->context->world,
                                     feed_create(&p->context->cpu, &p->engine.grid.data, &source,
                                                 min64(p->batch, data->n), &f, error),
                                     error);
    if (status == PLEAT_OK && !comm_all_same(&p->context->world, data->n))
        status = FAIL(error, PLEAT_ERROR_ARGUMENT, "every rank must be given the same images");
    if (status == PLEAT_OK)
        status = run_batches(p, &f, sink, user, error);
    feed_free(&f);
    return status;
}
