/* `bench MODEL`: the median step, and where its time goes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "timeline.h"

/* Steps that overrun the budget by LONG_SECONDS need not number MIN_STEPS. */
enum { MIN_STEPS = 3, MAX_STEPS = 4096, LONG_SECONDS = 4 };

typedef struct {
    double budget;
    pleat_progress last;
    int count;
    double seconds[MAX_STEPS];
    json_t
        *layers; /* their milliseconds in the first step, and at the end the mean of the others */
} step_times;

static json_t *list_layers(const pleat_layer_time *layer, const json_t *first_step, int steps)
{
    json_t *list = json_array();
    for (size_t i = 0; layer; layer = layer->next, i++) {
        const json_t *first = json_array_get(first_step, i);
        const double forward = 1e3 * layer->forward_seconds -
                               json_number_value(json_object_get(first, "forward_ms")),
                     backward = 1e3 * layer->backward_seconds -
                                json_number_value(json_object_get(first, "backward_ms"));
        json_t *algos = json_object();
        for (int pass = 0; pass < 3; pass++)
            if (layer->algos[pass])
                json_object_set_new(algos, pass_keys[pass], json_string(layer->algos[pass]));
        json_array_append_new(list, json_pack("{s:s, s:s, s:o, s:o, s:o}", "name", layer->name,
                                              "kind", layer->kind, "forward_ms",
                                              json_number(forward / steps), "backward_ms",
                                              json_number(backward / steps), "algos", algos));
    }
    return list;
}

/* The first step maps the memory, and is not counted. */
static int record_step(void *user, const pleat_progress *progress)
{
    step_times *times = user;
    if (progress->step > 1)
        times->seconds[times->count++] = progress->seconds - times->last.seconds;
    times->last = *progress;
    const int fewest = progress->seconds >= times->budget + LONG_SECONDS ? 1 : MIN_STEPS;
    const bool done = launch_any(times->count == MAX_STEPS ||
                                 (times->count >= fewest && progress->seconds >= times->budget));
    if (progress->step == 1 || done) {
        json_t *first = times->layers;
        times->layers = list_layers(progress->layers, first, done ? times->count : 1);
        json_decref(first);
    }
    return done;
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void print_layers(json_t *layers)
{
    size_t i;
    json_t *layer;
    printf("%-24s %-22s %11s %11s  %s\n", "layer", "kind", "forward ms", "backward ms",
           "algorithms");
    json_array_foreach (layers, i, layer) {
        printf("%s %-22s ", padded(json_string_value(json_object_get(layer, "name")), 24).chars,
               json_string_value(json_object_get(layer, "kind")));
        if (json_is_null(json_object_get(layer, "forward_ms")))
            printf("%11s %11s ", "-", "-");
        else
            printf("%11.3f %11.3f ", json_number_value(json_object_get(layer, "forward_ms")),
                   json_number_value(json_object_get(layer, "backward_ms")));
        const char *pass;
        json_t *algo;
        json_object_foreach (json_object_get(layer, "algos"), pass, algo)
            printf(" %s", json_string_value(algo));
        putchar('\n');
    }
}

static pleat_status report(const arguments *args, step_times *times, const noise_run *used,
                           const pleat_timeline *line, pleat_error *error)
{
    const int64_t batch = used->batch;
    qsort(times->seconds, (size_t)times->count, sizeof(double), compare_times);
    const double median =
        (times->seconds[times->count / 2] + times->seconds[(times->count - 1) / 2]) / 2;
    const double rate = (double)batch / median;
    /* A predictor does not tell its memory. */
    const int64_t bytes = times->last.activation_bytes;
    if (args->json)
        return print_json(
            with_traffic(json_pack("{s:o, s:o, s:I, s:i, s:o, s:O, s:o}", "images_per_second",
                                   json_number(rate), "step_ms", json_number(1e3 * median), "batch",
                                   (json_int_t)batch, "steps", times->count, "activation_bytes",
                                   args->inference ? json_null() : json_integer(bytes), "layers",
                                   times->layers, "timeline", timeline_json(line)),
                         &times->last, used->split),
            error);
    print_layers(times->layers);
    printf("\n%.1f images/s: %.3f ms for %s of %" PRId64 " images, median of %d\n", rate,
           1e3 * median, args->inference ? "a batch" : "a training step", batch, times->count);
    if (!args->inference)
        print_traffic(&times->last, used->split);
    print_timeline(line);
    return PLEAT_OK;
}

pleat_status bench_model(const arguments *args, pleat_context *context, pleat_error *error)
{
    step_times times = {.budget = real_given_or(args->seconds, 2)};
    noise_run used;
    pleat_status status = run_on_noise(args, context, record_step, &times, false, &used, error);
    pleat_timeline *line = status == PLEAT_OK ? measured_timeline(context) : NULL;
    if (status == PLEAT_OK)
        status = report(args, &times, &used, line, error);
    pleat_free(line);
    json_decref(times.layers);
    return status;
}
