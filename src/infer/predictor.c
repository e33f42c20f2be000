#include "infer/predictor.h"

#include "base/memory.h"
#include "base/stop.h"
#include "model/answer_task.h"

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

static pleat_status set_up(pleat_predictor *p, bool for_embeddings, pleat_error *error)
{
    graph *g = &p->graph;
    if (p->model->preprocessing.in_graph && (g->input_count > 1 || g->input_ends[0].channels_last))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the model's metadata say that it scales its pixels, which takes one input in "
                    "NCHW order; export it again");
    if (for_embeddings)
        TRY(add_embedding_output(g, &p->embedding, error));
    TRY(engine_create_on(p->context, p->model, g, &(engine_setup){.batch = p->batch}, &p->engine,
                         error));
    p->input = engine_input(&p->engine, 0);
    p->output = engine_output(&p->engine, 0);
    const int kept = predictor_keeps_outputs(p) || for_embeddings ? graph_output_count(g) : 1;
    bool ready = !p->model->preprocessing.in_graph || set_raw_scaling(p);
    int64_t floats = 0;
    for (int i = 0; i < kept && ready; i++) {
        floats = p->batch * shape_values(engine_output(&p->engine, i));
        p->outputs[i] = memory_zeroed(round_up(floats, 2), sizeof(float));
        ready = p->outputs[i];
    }
    return comm_agree(&p->context->world,
                      ready ? PLEAT_OK
                            : FAIL_MEMORY(error, 4.0 * (double)floats, "the outputs of a batch"),
                      error);
}

pleat_status predictor_create(pleat_context *context, const pleat_model *model,
                              int64_t batch_images, bool for_embeddings, pleat_predictor **made,
                              pleat_error *error)
{
    pleat_predictor *p = malloc(sizeof *p);
    if (p)
        *p = (pleat_predictor){.context = context,
                               .model = model,
                               .batch = batch_images,
                               .graph = model->graph,
                               .frame_lock = PTHREAD_MUTEX_INITIALIZER};
    pleat_status status = comm_agree(
        &context->world, p ? PLEAT_OK : FAIL_MEMORY(error, sizeof *p, "a predictor"), error);
    if (status == PLEAT_OK)
        status = set_up(p, for_embeddings, error);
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
        for (int i = 0; i < MAX_OUTPUTS; i++)
            free(p->outputs[i]);
        free(p->raw_scaling.mean);
        frame_scratch_free(&p->frames);
    }
    free(p);
}

static void request(const pleat_predictor *p, feed *f, const sample_run *run, int64_t first)
{
    if (first < run->count)
        feed_request(f, &(sample_run){run->order, run->first + first,
                                      min64(p->batch, run->count - first), run->epoch});
}

pleat_status check_not_stopped(pleat_error *error)
{
    return stop_is_set(stop_watched_flag())
               ? FAIL(error, PLEAT_ERROR_STOPPED, "the network was stopped")
               : PLEAT_OK;
}

pleat_status check_same_samples(const comm *world, int64_t count, pleat_error *error)
{
    return comm_all_same(world, count)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "every rank must be given the same images");
}

static pleat_status take_batch(feed *f, batch *samples, pleat_error *error)
{
    TRY(feed_take(f, samples, error));
    return check_not_stopped(error);
}

pleat_status predictor_step(pleat_predictor *p, step_work work, float **outputs, range own,
                            float *embeddings, pleat_error *error)
{
    const int last = graph_output_count(&p->graph) - 1;
    if (p->embedding.node)
        outputs[last] = p->outputs[last] + own.first * p->embedding.size * p->embedding.averaged;
    work.outputs = outputs;
    engine_step(&p->engine, schedule_forward, &work);
    TRY(engine_finish(&p->engine, error));
    model_restore_units(p->model, outputs[0], range_size(own));
    if (p->embedding.node)
        predictor_gather(p, last, own, work.samples.count);
    if (embeddings)
        take_embeddings(&p->embedding, p->outputs[last], work.samples.count, embeddings);
    return PLEAT_OK;
}

static pleat_status run_batches(pleat_predictor *p, feed *f, const sample_run *run,
                                float *embeddings, share_sink *sink, void *user, pleat_error *error)
{
    request(p, f, run, 0);
    for (int64_t first = 0; first < run->count; first += p->batch) {
        batch samples;
        TRY(comm_agree(&p->context->world, take_batch(f, &samples, error), error));
        request(p, f, run, first + p->batch);
        const fed_batch fed = {&p->engine, &samples, NULL};
        float *own[MAX_OUTPUTS] = {p->outputs[0] + samples.first * shape_values(p->output)};
        step_work work = work_on(&fed);
        work.outputs_channels_last = p->model->graph.output_ends[0].channels_last;
        TRY(predictor_step(p, work, own, (range){samples.first, samples.first + samples.run.count},
                           embeddings ? embeddings + first * p->embedding.size : NULL, error));
        TRY(sink(user, &samples, first, p->outputs[0], error));
    }
    return PLEAT_OK;
}

static pleat_status feed_and_run(pleat_predictor *p, const sample_source *source,
                                 const sample_run *run, float *embeddings, share_sink *sink,
                                 void *user, pleat_error *error)
{
    feed f;
    pleat_status status = comm_agree(
        &p->context->world,
        feed_create_for(&p->engine, *source, min64(p->batch, run->count), &f, error), error);
    if (status == PLEAT_OK)
        status = check_same_samples(&p->context->world, source->data->images.count, error);
    if (status == PLEAT_OK)
        status = run_batches(p, &f, run, embeddings, sink, user, error);
    feed_free(&f);
    return status;
}

pleat_status predictor_run_shares(pleat_predictor *p, const sample_source *source,
                                  const sample_run *run, share_sink *sink, void *user,
                                  pleat_error *error)
{
    return feed_and_run(p, source, run, NULL, sink, user, error);
}

typedef struct {
    const pleat_predictor *p;
    output_sink *sink;
    void *user;
} gathering;

/* Sums of the bits, with zeros for the other ranks' samples, gather the outputs exactly. */
void predictor_gather(const pleat_predictor *p, int index, range own, int64_t count)
{
    float *outputs = p->outputs[index];
    const int64_t size = shape_values(engine_output(&p->engine, index)),
                  pairs = ceil_div(count * size, 2);
    floats_zero(outputs, own.first * size);
    floats_zero(outputs + own.end * size, 2 * pairs - own.end * size);
    comm_all_reduce(&p->engine.grid.data, outputs, pairs, SUM_INT64);
}

static pleat_status gather(void *user, const batch *samples, int64_t first, float *outputs,
                           pleat_error *error)
{
    const gathering *g = user;
    predictor_gather(g->p, 0, (range){samples->first, samples->first + samples->run.count},
                     samples->whole);
    return g->sink(g->user, (range){first, first + samples->whole}, outputs, error);
}

pleat_status predictor_run(pleat_predictor *p, const pleat_dataset *data, float *embeddings,
                           output_sink *sink, void *user, pleat_error *error)
{
    const sample_source source = {data, p->input, .preprocessing = &p->model->preprocessing};
    return feed_and_run(p, &source, &(sample_run){.count = data->images.count}, embeddings, gather,
                        &(gathering){p, sink, user}, error);
}
