/* Times pleat and oneDNN in turn on each pass of each layer, and prints the best times.
 *
 * oneDNN picks its own memory formats and algorithm, and its reorders are not timed. pleat goes
 * through its public API, takes KC[T]RS filters, and transforms them in every run. Both get the
 * same arrays, on huge pages, and OMP_NUM_THREADS threads. Some of pleat's results are checked in
 * fp64 too. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "conv/plan.h"
#include "machine.h"
#include "onednn.h"
#include "spot_check.h"

static const char usage[] =
    "versus_onednn [OPTION]... PROBLEM... | FILE.csv... [SUITE or LAYER]...\n"
    "  --seconds=S          for each pass (0.5), and at least 3 runs of each side\n"
    "  --short              0.06 seconds, and only one run of what takes longer\n"
    "  --layout=nhwc|nchw|both     --algo=NAME     --precision=bf16 (pleat's alone)\n"
    "  --pass=0|1|2         forward, grad-input or grad-weight\n"
    "  --alone              without oneDNN\n"
    "  --weak-spots         also times oneDNN on the passes that ratios leave out\n"
    "  --from=I --count=N   a part of the chosen layers, from 0\n"
    "  --csv                rows for suites.py, with the machine's limits\n"
    "  --verbose            explains pleat's choices";

static struct {
    double seconds;
    int least_rounds;
    bool layouts[2], alone, weak_spots, csv, verbose;
    const char *algo, *precision;
    long pass, from, count;
} options = {.seconds = 0.5,
             .least_rounds = 3,
             .layouts = {[PLEAT_NHWC] = true},
             .pass = -1,
             .count = INT32_MAX};

/* The first two are pleat's layouts. A side that is not timed has NaN for its seconds. */
enum { NHWC = PLEAT_NHWC, NCHW = PLEAT_NCHW, ONEDNN, SIDES };

typedef struct {
    const bench_layer *layer;
    pleat_pass pass;
    pleat_conv_plan *plans[2];
    onednn_pass *peer;
    float *arrays[PASS_ARRAYS];
    double seconds[SIDES];
    double error; /* the larger of the two layouts' */
} contest;

/* Sources are never written, so all the layers can share arrays that only grow. */
static float *shared_array(int array, int64_t floats)
{
    static float *arrays[PASS_ARRAYS];
    static int64_t sizes[PASS_ARRAYS];
    if (floats > sizes[array]) {
        pleat_free(arrays[array]);
        sizes[array] = floats;
        arrays[array] = noise_floats(floats);
    }
    return arrays[array];
}

static void find_arrays(contest *c)
{
    const int64_t y = c->layer->floats[PLEAT_FORWARD], x = c->layer->floats[PLEAT_GRAD_INPUT],
                  w = c->layer->floats[PLEAT_GRAD_WEIGHT];
    int64_t floats[PASS_ARRAYS] = {c->pass == PLEAT_GRAD_INPUT ? y : x,
                                   c->pass == PLEAT_GRAD_WEIGHT ? y : w, c->layer->floats[c->pass],
                                   1};
    for (int side = NHWC; side <= NCHW; side++)
        if (c->plans[side])
            floats[SCRATCH] = max64(floats[SCRATCH], pleat_conv_plan_workspace(c->plans[side]) / 4);
    for (int i = 0; i < PASS_ARRAYS; i++)
        c->arrays[i] = shared_array(i, max64(floats[i], c->peer ? onednn_floats(c->peer, i) : 0));
    if (c->peer)
        onednn_bind(c->peer, c->arrays);
}

static void run_pleat(const contest *c, const pleat_conv_plan *plan)
{
    float *const *a = c->arrays;
    const int64_t n = c->layer->problem.n;
    pleat_error error;
    if (c->pass == PLEAT_FORWARD
            ? pleat_conv_forward(plan, n, a[0], a[1], NULL, a[RESULT], a[SCRATCH], &error)
        : c->pass == PLEAT_GRAD_INPUT
            ? pleat_conv_grad_input(plan, n, a[0], a[1], a[RESULT], a[SCRATCH], &error)
            : pleat_conv_grad_weight(plan, n, a[0], a[1], a[RESULT], NULL, a[SCRATCH], &error))
        give_up(c->layer->name, error.message);
}

/* A turn is long enough for the other side's threads to have gone to sleep. */
static void take_turn(contest *c, int side)
{
    const double turn_seconds = 0.008;
    if (side == ONEDNN)
        onednn_take_cores();
    const double first = seconds_now();
    for (double start = first; start < first + turn_seconds;) {
        if (side == ONEDNN)
            onednn_run(c->peer);
        else
            run_pleat(c, c->plans[side]);
        const double end = seconds_now();
        c->seconds[side] = fmin(c->seconds[side], end - start);
        start = end;
    }
    if (side == ONEDNN)
        onednn_release_cores();
}

static void take_checked_turn(contest *c, int side)
{
    /* As y, x and w of the problem, and then of its geometry. */
    float *const *a = c->arrays;
    const bool transposed = c->layer->problem.transposed;
    float *const y = c->pass == PLEAT_GRAD_INPUT ? a[FIRST_SOURCE] : a[SECOND_SOURCE];
    float *const x = a[FIRST_SOURCE];
    float *const tensors[] = {transposed ? x : y, transposed ? y : x, a[SECOND_SOURCE]};
    const spot_check check =
        spot_check_of(&c->layer->geometry, mirrored_pass(c->pass, transposed),
                      side == NCHW ? LAYOUT_NCHW : LAYOUT_NHWC, tensors, 1 << 17);
    for (int i = 0; i < check.count; i++)
        a[RESULT][check.places[i]] = NAN;
    take_turn(c, side);
    c->error = fmax(c->error, spot_check_error(&check, a[RESULT]));
}

static contest hold_contest(pleat_context *context, const bench_layer *layer, pleat_pass pass)
{
    contest c = {.layer = layer, .pass = pass, .seconds = {NAN, NAN, NAN}};
    for (int side = NHWC; side <= NCHW; side++) {
        const pleat_conv_options wishes = {sizeof wishes, side, .algo = options.algo};
        pleat_error error;
        if (options.layouts[side] &&
            pleat_conv_plan_create(context, &layer->problem, pass, &wishes, &c.plans[side], &error))
            fprintf(stderr, "%s: %s\n", layer->name, error.message);
    }
    if (!options.alone && (options.weak_spots || !is_peers_weak_spot(layer, pass)))
        c.peer = onednn_create(layer, pass);
    find_arrays(&c);
    const double deadline = seconds_now() + options.seconds;
    for (int round = 0; round < options.least_rounds || seconds_now() < deadline; round++)
        for (int side = ONEDNN; side >= NHWC; side--)
            if (side == ONEDNN ? c.peer != NULL : c.plans[side] != NULL)
                (round == 0 && side != ONEDNN ? take_checked_turn : take_turn)(&c, side);
    return c;
}

static const char *algo_of(const contest *c, int side)
{
    if (side == ONEDNN)
        return c->peer ? onednn_algo(c->peer) : "";
    return c->plans[side] ? pleat_conv_plan_algo(c->plans[side]) : "";
}

/* Those of the products of the NHWC plan; transforms count as no work. */
static double least_flops(pleat_context *context, const contest *c)
{
    const bool transposed = c->layer->problem.transposed;
    const conv_task task = {.geometry = c->layer->geometry,
                            .pass = mirrored_pass(c->pass, transposed),
                            .arithmetic = context->arithmetic,
                            .guarded = true,
                            .transposed = transposed};
    conv_plan plan;
    return conv_plan_named(&context->cpu, &task, algo_of(c, NHWC), context->workspace_limit, &plan)
               ? 2 * plan.needs.multiplies
               : NAN;
}

static void print_csv_row(pleat_context *context, const contest *c)
{
    static double peak, bandwidth;
    if (peak == 0) {
        bandwidth = memory_bandwidth(&context->cpu);
        peak = best_peak(context);
        puts("suite,layer,problem,pass,weak_spot,pleat_ms,algo,nchw_ms,nchw_algo,onednn_ms,"
             "onednn_algo,onednn_version,error,flops,bytes,peak_flops,bandwidth");
    }
    const bench_layer *l = c->layer;
    printf("%s,%s,\"%s\",%d,%d", l->suite, l->name, l->text.chars, c->pass,
           is_peers_weak_spot(l, c->pass));
    for (int side = 0; side < SIDES; side++)
        printf(",%.5g,%s", 1e3 * c->seconds[side], algo_of(c, side));
    printf(",%s,%.2g,%g,%g,%g,%g\n", onednn_version(), c->error, least_flops(context, c),
           4 * (double)(l->floats[0] + l->floats[1] + l->floats[2]), peak, bandwidth);
}

/* The ratio is oneDNN's time over that of pleat's first layout. */
static void print_times(const char *label, const double seconds[SIDES])
{
    static const char *const names[SIDES] = {"NHWC", "NCHW", "oneDNN"};
    printf("  %-11s", label);
    for (int side = 0; side < SIDES; side++)
        if (side == ONEDNN ? !options.alone : options.layouts[side])
            printf(" %s %8.3f ms ", names[side], 1e3 * seconds[side]);
    if (!options.alone)
        printf(" ratio %5.2f ", seconds[ONEDNN] / seconds[options.layouts[NHWC] ? NHWC : NCHW]);
    if (options.layouts[NHWC] && options.layouts[NCHW])
        printf(" NCHW/NHWC %4.2f ", seconds[NCHW] / seconds[NHWC]);
}

static void compare_layer(pleat_context *context, const bench_layer *layer)
{
    double totals[SIDES] = {0};
    if (!options.csv)
        printf("%s %s %s\n", layer->suite, layer->name, layer->text.chars);
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        if (options.pass >= 0 && options.pass != pass)
            continue;
        const contest c = hold_contest(context, layer, pass);
        const bool counts = options.alone || !is_peers_weak_spot(layer, pass);
        for (int side = 0; side < SIDES && counts; side++)
            totals[side] += c.seconds[side];
        if (options.csv) {
            print_csv_row(context, &c);
        } else {
            print_times(conv_pass_name(pass), c.seconds);
            printf(" error %.0e  %s %s%s\n", c.error, algo_of(&c, NHWC), algo_of(&c, NCHW),
                   counts ? "" : " (left out)");
        }
        fflush(stdout);
        pleat_conv_plan_destroy(c.plans[NHWC]);
        pleat_conv_plan_destroy(c.plans[NCHW]);
        if (c.peer)
            onednn_destroy(c.peer);
    }
    if (!options.csv && options.pass < 0) {
        print_times("total", totals);
        putchar('\n');
    }
}

/* What follows "--NAME=", or NULL for another word. */
static const char *value_of(const char *word, const char *start)
{
    return strncmp(word, start, strlen(start)) == 0 ? word + strlen(start) : NULL;
}

static void read_option(const char *word)
{
    const struct {
        const char *name;
        bool *on;
        long *number;
        const char **text;
    } simple[] = {{"--alone", .on = &options.alone},
                  {"--weak-spots", .on = &options.weak_spots},
                  {"--csv", .on = &options.csv},
                  {"--verbose", .on = &options.verbose},
                  {"--pass=", .number = &options.pass},
                  {"--from=", .number = &options.from},
                  {"--count=", .number = &options.count},
                  {"--algo=", .text = &options.algo},
                  {"--precision=", .text = &options.precision}};
    for (int i = 0; i < COUNT_OF(simple); i++) {
        const char *value = value_of(word, simple[i].name);
        if (!value)
            continue;
        if (simple[i].on)
            *simple[i].on = true;
        else if (simple[i].number)
            *simple[i].number = strtol(value, NULL, 10);
        else
            *simple[i].text = value;
        return;
    }
    const char *layout = value_of(word, "--layout="), *seconds = value_of(word, "--seconds=");
    if (layout) {
        options.layouts[NHWC] = strcmp(layout, "nchw") != 0;
        options.layouts[NCHW] = strcmp(layout, "nhwc") != 0;
    } else if (seconds) {
        options.seconds = strtod(seconds, NULL);
    } else if (strcmp(word, "--short") == 0) {
        options.seconds = 0.06;
        options.least_rounds = 1;
    } else {
        give_up("usage", usage);
    }
}

static void print_notice(void *user, const char *text)
{
    fprintf(stderr, "%s\n", text);
}

static pleat_context *open_context(void)
{
    pleat_context_options settings;
    pleat_context_options_init(&settings, sizeof settings);
    settings.verbose = options.verbose;
    settings.notice = print_notice;
    settings.precision = options.precision ? options.precision : settings.precision;
    pleat_error error;
    pleat_context *context;
    if (pleat_context_create(&settings, &context, &error))
        give_up("pleat", error.message);
    if (strcmp(pleat_context_isa(context), "avx2") == 0)
        setenv("ONEDNN_MAX_CPU_ISA", "AVX2", 1);
    return context;
}

static void compare_source(pleat_context *context, const char *source, char **wanted, int count)
{
    static long index;
    bench_layer layer = {.suite = "problem"};
    if (strchr(source, '=')) {
        set_layer_problem(&layer, source);
        compare_layer(context, &layer);
        return;
    }
    FILE *csv = fopen(source, "re");
    if (!csv)
        give_up(source, "cannot be read");
    for (; next_layer(csv, wanted, count, &layer); index++)
        if (index >= options.from && index - options.from < options.count)
            compare_layer(context, &layer);
    fclose(csv);
}

int main(int argc, char **argv)
{
    enum { MOST_WORDS = 256 };
    char *sources[MOST_WORDS], *wanted[MOST_WORDS];
    int source_count = 0, wanted_count = 0;
    for (int i = 1; i < argc; i++) {
        if (i == MOST_WORDS)
            give_up("usage", "too many words; list the problems in a file");
        if (argv[i][0] == '-')
            read_option(argv[i]);
        else if (strchr(argv[i], '=') || strstr(argv[i], ".csv"))
            sources[source_count++] = argv[i];
        else
            wanted[wanted_count++] = argv[i];
    }
    if (source_count == 0)
        give_up("usage", usage);
    pleat_context *context = open_context();
    for (int i = 0; i < source_count; i++)
        compare_source(context, sources[i], wanted, wanted_count);
    pleat_context_destroy(context);
    return EXIT_SUCCESS;
}
