/* The data that the cost model is fitted to; fit_costs.py runs this. Each line of input is a task:
 *
 *     LABEL PROBLEM PASS nhwc|lanes fp32|bf16 PACKED THREADS
 *
 * `time_variants SECONDS` adds to each line "VARIANT=SECONDS" for its plausible variants, and stops
 * after about that long. `time_variants counts` reads such lines, and for each variant writes
 * PRICES floats: how much the cost model finds in it of everything that has a price. */
#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/system.h"
#include "candidates.h"
#include "conv/prices.h"
#include "layers.h"
#include "tensor/problem.h"

enum {
    TASK_WORDS = 7,
    MOST_TIMED = 20,
    MOST_ROUNDS = 64,
    LAYERS_IN_TURN = 8,
    POOL_FLOATS = 1 << 26
};

typedef struct {
    conv_plan plans[MAX_VARIANTS]; /* cheapest first */
    int count;
} candidates;

static void read_task(const pleat_context *context, const char *line, candidates *found)
{
    char label[64], text[256], pass[16], layout[8], precision[8], packed[8], threads[8];
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    pleat_error error;
    conv_task task = {0};
    if (sscanf(line, "%63s %255s %15s %7s %7s %7s %7s", label, text, pass, layout, precision,
               packed, threads) != 7)
        give_up(line, "a task has seven words");
    if (pleat_conv_problem_parse(text, &problem, &error) ||
        geometry_from_problem(&problem, &task.geometry, &error))
        give_up(label, error.message);
    cpu_team cpu = context->cpu;
    cpu.threads = cpu.workers = (int)strtol(threads, NULL, 10);
    while (task.pass < PLEAT_GRAD_WEIGHT && strcmp(pass, conv_pass_name(task.pass)) != 0)
        task.pass++;
    task.layout = strcmp(layout, "lanes") == 0 ? LAYOUT_LANES : LAYOUT_NHWC;
    task.arithmetic = strcmp(precision, "bf16") == 0 ? VALUES_BF16 : VALUES_FP32;
    task.type = task.arithmetic == VALUES_BF16 && conv_takes_bf16(&cpu, &task.geometry)
                    ? VALUES_BF16
                    : VALUES_FP32;
    task.packed_once = strcmp(packed, "1") == 0;
    found->count = list_candidates(&cpu, &task, context->workspace_limit, found->plans);
}

/* The cheapest few, but spread over algorithms and kinds, since the model's errors come in kinds.
 */
static void keep_plausible(candidates *c)
{
    const double least = c->plans[0].needs.cycles;
    int kept = 0;
    for (int i = 0; i < c->count && kept < MOST_TIMED; i++) {
        const double excess = c->plans[i].needs.cycles / least - 1;
        int alike = 0, related = 0;
        for (int j = 0; j < kept; j++) {
            alike += variants_of_a_kind(&c->plans[j].variant, &c->plans[i].variant);
            related += c->plans[j].variant.algorithm == c->plans[i].variant.algorithm;
        }
        if (alike < 5 && excess < (related ? 0.6 : 1.5))
            c->plans[kept++] = c->plans[i];
    }
    c->count = kept;
}

/* As in a network, several layers' filters take turns, so they are no nearer than they would be
 * there. `arrays` are x, y, the filters and the workspace. */
static double time_run(const conv_plan *plan, float *const arrays[4])
{
    static int64_t at;
    const int64_t floats = round_up(plan->task.packed_once ? conv_packed_floats(plan)
                                                           : geometry_w_size(&plan->task.geometry),
                                    LINE);
    if (at + floats > min64(LAYERS_IN_TURN * floats, POOL_FLOATS))
        at = 0;
    float *w = arrays[2] + at;
    at += floats;
    const conv_call call = {.n = plan->task.geometry.n,
                            .x = arrays[0],
                            .dy = arrays[1],
                            .w = w,
                            .packed = w,
                            .y = arrays[1],
                            .dx = arrays[0],
                            .dw = w};
    const double start = seconds_now();
    conv_run(plan, &call, arrays[3]);
    return seconds_now() - start;
}

/* Values of 1/128 in either type. Results would grow to infinity if they were read back. */
static void refill(float *array, int64_t floats)
{
    const uint32_t bits = 0x3c003c00;
    for (int64_t i = 0; i < floats; i++)
        memcpy(array + i, &bits, sizeof bits);
}

static int smaller_first(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* The mean of the faster runs. The others met some disturbance. */
static double typical(double *seconds, int count)
{
    qsort(seconds, (size_t)count, sizeof *seconds, smaller_first);
    double sum = 0;
    int taken = 0;
    for (; taken < count && seconds[taken] < 1.25 * seconds[0]; taken++)
        sum += seconds[taken];
    return sum / taken;
}

/* Seconds that this process's threads have waited for a processor; 0 if Linux does not say. */
static double seconds_waited(void)
{
    glob_t threads;
    double waited = 0;
    if (glob("/proc/self/task/*/schedstat", 0, NULL, &threads) != 0)
        return 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        const file_line line = first_line(threads.gl_pathv[i]);
        waited += 1e-9 * strtod(line.chars + strcspn(line.chars, " "), NULL);
    }
    globfree(&threads);
    return waited;
}

/* A run that another process got in the way of is tried again, a few times. */
static double time_alone(const conv_plan *plan, float *const arrays[4])
{
    double best = INFINITY;
    for (int attempt = 0; attempt < 3; attempt++) {
        const double before = seconds_waited();
        best = fmin(best, time_run(plan, arrays));
        if (seconds_waited() - before < 0.05 * best)
            break;
    }
    return best;
}

static void time_candidates(candidates *c, float *const arrays[4])
{
    const conv_task *task = &c->plans[0].task;
    const conv_geometry *g = &task->geometry;
    const int64_t n = round_up(g->n, task->layout == LAYOUT_LANES ? LANE_IMAGES : 1);
    if (max64(n * max64(geometry_x_size(g), geometry_y_size(g)), geometry_w_size(g)) > POOL_FLOATS)
        give_up(geometry_format(g).chars, "its tensors are too large");
    int kept = 0;
    for (int i = 0; i < c->count; i++)
        if (!task->packed_once || conv_packed_floats(&c->plans[i]) < POOL_FLOATS)
            c->plans[kept++] = c->plans[i];
    c->count = kept;
    keep_plausible(c);

    double seconds[MOST_TIMED][MOST_ROUNDS];
    int rounds = 0;
    const double start = seconds_now();
    for (; rounds < 3 || (rounds < MOST_ROUNDS && seconds_now() - start < 0.06); rounds++) {
        for (int i = 0; i < c->count; i++)
            seconds[i][rounds] = time_alone(&c->plans[i], arrays);
    }
    for (int i = 0; i < c->count; i++)
        printf(" %s=%.4g", c->plans[i].variant.name, typical(seconds[i], rounds));
    if (task->pass == PLEAT_GRAD_WEIGHT)
        refill(arrays[2], min64(LAYERS_IN_TURN * round_up(geometry_w_size(g), LINE), POOL_FLOATS));
    else if (task->pass == PLEAT_FORWARD)
        refill(arrays[1], n * geometry_y_size(g));
    else
        refill(arrays[0], n * geometry_x_size(g));
}

static void write_times(const pleat_context *context, double seconds)
{
    const double deadline = seconds_now() + seconds;
    float *arrays[4];
    for (int i = 0; i < 4; i++) {
        const int64_t floats = i < 3 ? POOL_FLOATS : context->workspace_limit / 4;
        if (!(arrays[i] = floats_alloc(floats)))
            give_up("an array", "out of memory");
        refill(arrays[i], floats);
    }
    static candidates found;
    for (char line[512]; seconds_now() < deadline && fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        read_task(context, line, &found);
        printf("%s", line);
        time_candidates(&found, arrays);
        printf("\n");
        fflush(stdout);
    }
    for (int i = 0; i < 4; i++)
        free(arrays[i]);
}

/* The model is linear in its prices, so a price of 1 among zeros gives a count. */
static void write_counts_of(const candidates *c, const char *name)
{
    const conv_plan *plan = c->plans;
    while (plan < c->plans + c->count && strcmp(plan->variant.name, name) != 0)
        plan++;
    for (int i = 0; i < PRICES; i++) {
        float count = NAN;
        if (plan < c->plans + c->count) {
            double prices[PRICES] = {0};
            prices[i] = 1;
            cpu_team cpu = plan->cpu;
            cpu.trial_prices = prices;
            count =
                (float)conv_plan_of(&cpu, &plan->task, &plan->task, &plan->variant).needs.cycles;
        }
        fwrite(&count, sizeof count, 1, stdout);
    }
}

static void write_counts(const pleat_context *context)
{
    static candidates found;
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        read_task(context, line, &found);
        char *rest = line;
        for (int index = 0; rest; index++) {
            char *word = strsep(&rest, " ");
            if (index >= TASK_WORDS)
                write_counts_of(&found, strsep(&word, "="));
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        give_up("usage", "time_variants SECONDS <TASKS, or time_variants counts <TIMES");
    pleat_error error;
    pleat_context *context;
    const pleat_context_options options = context_default_options();
    if (context_create(NULL, (transport_handle){0}, &options, &context, &error))
        give_up("pleat", error.message);
    if (strcmp(argv[1], "counts") == 0)
        write_counts(context);
    else
        write_times(context, strtod(argv[1], NULL));
    context_destroy(context);
    return EXIT_SUCCESS;
}
