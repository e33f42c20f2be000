#include "infer/evaluate.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/preprocess.h"
#include "infer/predictor.h"
#include "task/loss.h"

/* As many images as make about 32 MiB in the widest layer. A power of two, so that data sets of
 * many sizes share their tuning. */
static int64_t batch_for(const graph *g, int64_t images)
{
    int64_t widest = 1, size = 1;
    for (int i = 0; i < g->count; i++)
        widest = max64(widest, shape_values(g->nodes[i].shape));
    while (size < min64(images, 512) && 2 * size * widest <= 8 * MIB)
        size *= 2;
    return size;
}

typedef struct {
    const pleat_model_info *model;
    const pleat_dataset *data;
    int32_t *class_map;
    pleat_evaluation *result;
} scoring;

static pleat_status tally(void *user, range images, const float *logits, pleat_error *error)
{
    const scoring *s = user;
    pleat_evaluation *result = s->result;
    const int64_t outputs = s->model->classes;
    for (int64_t i = images.first; i < images.end; i++, logits += outputs) {
        const int32_t label = s->class_map[s->data->labels[i]];
        const verdict v =
            judge_sample((pleat_output_kind)s->model->output_kind, logits, outputs, label);
        if (!isfinite(v.loss))
            return FAIL(error, PLEAT_ERROR_DIVERGED,
                        "%s: the network's output for image %" PRId64
                        " is NaN or infinite; train it with a lower learning rate",
                        s->data->name, i);
        result->labels[i] = label;
        result->predictions[i] = v.prediction;
        result->probabilities[i] = (float)v.probability;
        result->losses[i] = (float)v.loss;
        result->accuracy += v.ahead == 0;
        result->top5_accuracy += v.ahead < 5;
        result->loss += v.loss;
    }
    return PLEAT_OK;
}

static int by_label_then_prediction(const void *left, const void *right)
{
    const pleat_confusion_cell *a = left, *b = right;
    return a->label != b->label ? a->label - b->label : a->prediction - b->prediction;
}

static void count_confusion(pleat_evaluation *r)
{
    pleat_confusion_cell *cells = r->cells;
    for (int64_t i = 0; i < r->samples; i++)
        cells[i] = (pleat_confusion_cell){r->labels[i], r->predictions[i], 1};
    qsort(cells, (size_t)r->samples, sizeof *cells, by_label_then_prediction);
    for (int64_t i = 0; i < r->samples; i++) {
        if (r->confusion)
            r->confusion[cells[i].label * r->classes + cells[i].prediction]++;
        if (i > 0 && by_label_then_prediction(&cells[r->cell_count - 1], &cells[i]) == 0)
            cells[r->cell_count - 1].count++;
        else
            cells[r->cell_count++] = cells[i];
    }
}

static pleat_status allocate_result(int64_t samples, int64_t classes, pleat_evaluation **result,
                                    pleat_error *error)
{
    /* A sample has a cell of two words, and four values of half a word. */
    const int64_t dense = classes <= PLEAT_MAX_DENSE_CLASSES ? classes * classes : 0,
                  words = (int64_t)(sizeof **result / sizeof(int64_t)) + dense + 4 * samples;
    pleat_evaluation *r = *result = memory_zeroed(words, sizeof(int64_t));
    if (!r)
        return FAIL_MEMORY(error, 8.0 * (double)words, "the scores");
    int64_t *matrix = (int64_t *)(r + 1);
    *r = (pleat_evaluation){
        .samples = samples, .classes = classes, .confusion = dense ? matrix : NULL};
    r->cells = (pleat_confusion_cell *)(matrix + dense);
    r->labels = (int32_t *)(r->cells + samples);
    r->predictions = r->labels + samples;
    r->probabilities = (float *)(r->predictions + samples);
    r->losses = r->probabilities + samples;
    return PLEAT_OK;
}

static pleat_status prepare(const pleat_context *context, const pleat_model *model, scoring *s,
                            pleat_error *error)
{
    TRY(check_images_fit(model, s->data, error));
    TRY(match_classes(model, s->data, &s->class_map, error));
    return allocate_result(s->data->n, model->classes.count, &s->result, error);
}

static pleat_status score(pleat_context *context, const pleat_model *model, scoring *s,
                          pleat_error *error)
{
    const pleat_dataset *data = s->data;
    TRY(comm_agree(&context->world, prepare(context, model, s, error), error));
    const int64_t sharers = max64(context->world.size / split_parts(model->split), 1);
    pleat_predictor *predictor;
    TRY(predictor_create(context, model,
                         sharers * batch_for(&model->graph, ceil_div(data->n, sharers)), &predictor,
                         error));
    const pleat_status status = predictor_run(predictor, data, false, tally, s, error);
    predictor_destroy(predictor);
    TRY(status);
    count_confusion(s->result);
    s->result->accuracy /= (double)data->n;
    s->result->top5_accuracy /= (double)data->n;
    s->result->loss /= (double)data->n;
    return PLEAT_OK;
}

pleat_status evaluate(pleat_context *context, const pleat_model *model, const pleat_dataset *data,
                      pleat_evaluation **evaluation, pleat_error *error)
{
    scoring s = {.model = &model->info, .data = data};
    const pleat_status status = score(context, model, &s, error);
    free(s.class_map);
    if (status == PLEAT_OK)
        *evaluation = s.result;
    else
        free(s.result);
    return status;
}
