#include "train/predictor.h"

#include "base/memory.h"

static pleat_status set_up(pleat_predictor *p, pleat_error *error)
{
    TRY(engine_create(p->context, p->model, &(engine_setup){.batch = p->batch}, &p->engine, error));
    const int64_t floats = p->batch * image_size(p->engine.output);
    p->outputs = memory_zeroed(floats, sizeof(float));
    return p->outputs ? PLEAT_OK
                      : FAIL_MEMORY(error, 4.0 * (double)floats, "the outputs of a batch");
}

pleat_status predictor_create(pleat_context *context, const pleat_model *model,
                              int64_t batch_images, pleat_predictor **made, pleat_error *error)
{
    pleat_predictor *p = malloc(sizeof *p);
    if (!p)
        return FAIL_MEMORY(error, sizeof *p, "a predictor");
    *p = (pleat_predictor){.context = context, .model = model, .batch = batch_images};
    const pleat_status status = set_up(p, error);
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
    }
    free(p);
}

static void request(const pleat_predictor *p, feed *f, int64_t index)
{
    const range images = block_range(index, p->batch, f->source.data->n);
    if (range_size(images) > 0)
        feed_request(f, &(sample_run){.first = images.first, .count = range_size(images)});
}

static pleat_status run_batches(pleat_predictor *p, feed *f, output_sink *sink, void *user,
                                pleat_error *error)
{
    const int64_t images = f->source.data->n;
    request(p, f, 0);
    for (int64_t index = 0; index * p->batch < images; index++) {
        batch samples;
        TRY(feed_take(f, &samples, error));
        request(p, f, index + 1);
        engine_forward(&p->engine, &samples, p->outputs);
        TRY(sink(user, block_range(index, p->batch, images), p->outputs, error));
    }
    return PLEAT_OK;
}

pleat_status predictor_run(pleat_predictor *p, const pleat_dataset *data, bool raw,
                           output_sink *sink, void *user, pleat_error *error)
{
    const sample_source source = {.data = data,
                                  .shape = p->engine.input,
                                  .preprocessing = raw ? NULL : &p->model->preprocessing};
    feed f;
    pleat_status status =
        feed_create(&p->context->cpu, &source, min64(p->batch, data->n), &f, error);
    if (status == PLEAT_OK)
        status = run_batches(p, &f, sink, user, error);
    feed_free(&f);
    return status;
}
