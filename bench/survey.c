/* Runs the candidates of each pass of each layer, and prints as CSV the time and error of each, its
 * estimated cost, and whether the tuner or the cost model chose it.
 *
 *     survey LAYERS.csv [SUITE or LAYER]...
 *
 * It covers everything estimated at up to twice the cheapest, which is more than the tuner may
 * pick, but only the four cheapest of one transform. A transposed layer's passes are its mirror's.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "candidates.h"
#include "layers.h"
#include "spot_check.h"

enum { MAX_ENTRIES = 64 };

typedef struct {
    conv_plan plan;
    double seconds, error;
} entry;

typedef struct {
    conv_task task;
    float *tensors[3]; /* y, x and w */
    spot_check check;
    entry entries[MAX_ENTRIES];
    int count;
} survey;

static void run_entry(const survey *s, entry *e, float *workspace)
{
    float *const *t = s->tensors;
    const conv_call call = {.n = s->task.geometry.n,
                            .x = t[1],
                            .dy = t[0],
                            .w = t[2],
                            .y = t[0],
                            .dx = t[1],
                            .dw = t[2]};
    const double start = seconds_now();
    conv_run(&e->plan, &call, workspace);
    e->seconds = fmin(e->seconds, seconds_now() - start);
    e->error = spot_check_error(&s->check, t[s->task.pass]);
}

static void enter_candidates(survey *s, const pleat_context *context, const conv_plan chosen[2])
{
    static conv_plan plans[MAX_VARIANTS];
    const int count = list_candidates(&context->cpu, &s->task, context->workspace_limit, plans);
    s->entries[0] = (entry){chosen[0], INFINITY, 0};
    s->entries[1] = (entry){chosen[1], INFINITY, 0};
    s->count = 2;
    for (int i = 0;
         i < count && s->count < MAX_ENTRIES && plans[i].needs.cycles <= 2 * plans[0].needs.cycles;
         i++) {
        int alike = 0;
        for (int j = 0; j < i; j++)
            alike += variants_of_a_kind(&plans[j].variant, &plans[i].variant);
        if (alike < 4 && strcmp(plans[i].variant.name, chosen[0].variant.name) != 0)
            s->entries[s->count++] = (entry){plans[i], INFINITY, 0};
    }
}

static void survey_pass(pleat_context *const contexts[2], const bench_layer *layer, survey *s)
{
    pleat_error error;
    conv_plan chosen[2];
    const double start = seconds_now();
    for (int i = 0; i < 2; i++)
        if (conv_plan_create(contexts[i], &contexts[i]->cpu, &s->task, NULL,
                             contexts[i]->workspace_limit, &chosen[i], &error))
            give_up(layer->name, error.message);
    const double tuning = seconds_now() - start;
    enter_candidates(s, contexts[0], chosen);
    int64_t most = 0;
    for (int i = 0; i < s->count; i++)
        most = max64(most, conv_workspace_floats(&s->entries[i].plan));
    float *workspace = noise_floats(most + 1);
    for (int i = 0; i < 3; i++)
        s->tensors[i] =
            noise_floats(layer->floats[mirrored_pass((pleat_pass)i, s->task.transposed)]);
    s->check = spot_check_of(&s->task.geometry, s->task.pass, s->task.layout, s->tensors, 1 << 27);

    /* After a first round, only the two choices and their close rivals run again. */
    double best = INFINITY;
    for (int round = 0; round < 4 || round * best < 0.2; round++) {
        for (int i = 0; i < s->count; i++) {
            if (round == 0 || i < 2 ||
                s->entries[i].seconds < (best < 0.03 && round < 3 ? 2 : 1 + 0.3 / round) * best)
                run_entry(s, &s->entries[i], workspace);
            best = fmin(best, s->entries[i].seconds);
        }
    }
    for (const entry *e = s->entries; e < s->entries + s->count; e++)
        printf("%s,%s,%d,%s,%s,%.3f,%.2f,%.2e,%.2f\n", layer->suite, layer->name, s->task.pass,
               e->plan.variant.name,
               e == s->entries       ? "tuner"
               : e == s->entries + 1 ? "model"
                                     : "",
               1e3 * e->seconds, e->plan.needs.cycles / 1e6, e->error, tuning);
    fflush(stdout);
    for (int i = 0; i < 3; i++)
        free(s->tensors[i]);
    free(workspace);
}

int main(int argc, char **argv)
{
    FILE *csv = argc > 1 ? fopen(argv[1], "r") : NULL;
    if (!csv)
        give_up("usage", "survey LAYERS.csv [SUITE or LAYER]...");
    pleat_error error;
    pleat_context *contexts[2];
    pleat_context_options options = context_default_options();
    options.cache_dir = "";
    for (int i = 0; i < 2; i++) {
        options.tune_seconds = i == 0;
        if (context_create(NULL, (transport_handle){0}, &options, &contexts[i], &error))
            give_up("pleat", error.message);
    }

    static survey s = {.task.layout = LAYOUT_NHWC};
    printf("suite,layer,pass,algo,chosen_by,ms,megacycles,error,tuning_seconds\n");
    for (bench_layer layer; next_layer(csv, argv + 2, argc - 2, &layer);) {
        s.task.geometry = layer.geometry;
        s.task.transposed = layer.problem.transposed;
        for (s.task.pass = PLEAT_FORWARD; s.task.pass <= PLEAT_GRAD_WEIGHT; s.task.pass++)
            if (pass_counts(&layer, (int)s.task.pass))
                survey_pass(contexts, &layer, &s);
    }
    context_destroy(contexts[0]);
    context_destroy(contexts[1]);
    fclose(csv);
    return EXIT_SUCCESS;
}
