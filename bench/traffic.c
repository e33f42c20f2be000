/* traffic LAYERS.csv NAME IMAGES direct|loops RUNS: one layer's forward pass, for Cachegrind.
 * The misses of one pass are those of a run with RUNS = 1, less those with RUNS = 0. */
#include <stdlib.h>
#include <string.h>

#include "backend/context.h"
#include "conv/direct/direct.h"
#include "layers.h"

static void check(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK)
        give_up("pleat", error->message);
}

/* The textbook's loops over NCHW tensors, with no tiles. One word is touched for each cache line of
 * a row, which misses as the real loop does and takes a tenth of the time. */
static void run_loops(const bench_layer *l, const volatile float *x, const volatile float *w,
                      volatile float *y)
{
    const pleat_conv_problem *p = &l->problem;
    const int64_t in = p->h * p->w, out = shape_pixels(geometry_y_shape(&l->geometry)),
                  taps = p->r * p->s;
    for (int64_t n = 0; n < p->n; n++) {
        for (int64_t k = 0; k < p->k; k++) {
            for (int64_t c = 0; c < p->c; c++) {
                float sum = w[(k * p->c + c) * taps] + w[(k * p->c + c + 1) * taps - 1];
                for (int64_t i = 0; i < in; i += 16) {
                    sum += x[(n * p->c + c) * in + i];
                    y[(n * p->k + k) * out + i * out / in] += sum;
                }
            }
        }
    }
}

static void empty_the_cache(void)
{
    enum { BYTES = 4 << 20 };
    volatile char *junk = pleat_alloc(BYTES);
    for (int i = 0; junk && i < BYTES; i += 64)
        junk[i] = 1;
}

int main(int argc, char **argv)
{
    bench_layer layer;
    FILE *csv = argc == 6 ? fopen(argv[1], "re") : NULL;
    if (!csv || !next_layer(csv, argv + 2, 1, &layer))
        give_up("usage", "traffic LAYERS.csv NAME IMAGES direct|loops RUNS");
    pleat_conv_problem *p = &layer.problem;
    p->n = strtol(argv[3], NULL, 10);
    const bool loops = strcmp(argv[4], "loops") == 0;

    pleat_error error;
    pleat_context_options settings;
    pleat_context_options_init(&settings, sizeof settings);
    settings.threads = 1;
    settings.cache_dir = "";
    pleat_conv_options options;
    pleat_conv_options_init(&options, sizeof options);
    pleat_context *context;
    pleat_conv_plan *plan, *packed;
    check(pleat_context_create(&settings, &context, &error), &error);
    /* The first variant is the tile model's choice for 1 MiB, whatever this machine's caches. */
    conv_task task = {.pass = PLEAT_FORWARD};
    static variant_list variants;
    check(geometry_from_problem(p, &task.geometry, &error), &error);
    direct_variants(&task, &context->cpu, &variants);
    options.algo = variants.items[0].name;
    check(pleat_conv_plan_create(context, p, PLEAT_FORWARD, &options, &plan, &error), &error);
    float *x = noise_floats(p->n * p->c * p->h * p->w),
          *w = noise_floats(layer.floats[PLEAT_GRAD_WEIGHT]),
          *y = noise_floats(p->n * geometry_y_size(&layer.geometry));
    check(pleat_conv_plan_with_filters(plan, w, &packed, &error), &error);
    void *workspace = pleat_alloc(pleat_conv_plan_workspace(packed));

    empty_the_cache();
    for (long runs = strtol(argv[5], NULL, 10); runs > 0; runs--) {
        if (loops)
            run_loops(&layer, x, w, y);
        else
            check(pleat_conv_forward(packed, p->n, x, NULL, NULL, y, workspace, &error), &error);
    }
    puts(pleat_conv_plan_algo(packed));
    return 0;
}
