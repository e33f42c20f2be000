#include <math.h>
#include <stdio.h>

#include "cli.h"

enum { MIN_RUNS = 3 };

/* The tensors and the workspace are the device's, so no run includes a copy. */
typedef struct {
    pleat_context *context;
    pleat_conv_problem problem;
    int64_t sizes[3]; /* of x, w and y */
    float *tensors[4];
    double operations; /* of a direct pass */
    json_t *results;
} problem_bench;

static pleat_status fill_tensors(const problem_bench *b, pleat_error *error)
{
    enum { PIECE = 1 << 20 };
    float *noise = pleat_alloc(4 * (int64_t)PIECE);
    if (!noise)
        return OUT_OF_MEMORY(error, "the problem's tensors");
    fill_with_noise(noise, PIECE);
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < 3; i++)
        for (int64_t at = 0; at < b->sizes[i] && status == PLEAT_OK; at += PIECE)
            status = pleat_device_copy(b->context, b->tensors[i] + at, noise,
                                       b->sizes[i] - at < PIECE ? b->sizes[i] - at : PIECE, error);
    pleat_free(noise);
    return status;
}

static pleat_status time_plan(const arguments *args, const problem_bench *b,
                              const pleat_conv_plan *plan, pleat_pass pass, double *best,
                              pleat_error *error)
{
    float *workspace;
    TRY(pleat_device_alloc(b->context, pleat_conv_plan_workspace(plan) / 4, &workspace, error));
    pleat_status status = fill_tensors(b, error);
    const double deadline = now_seconds() + real_given_or(args->seconds, 1.5) / 3;
    for (int64_t runs = 0; status == PLEAT_OK && (runs < MIN_RUNS || now_seconds() < deadline);
         runs++) {
        const double start = now_seconds();
        status = run_pass(plan, pass, b->problem.n, b->tensors, workspace, error);
        *best = fmin(*best, now_seconds() - start);
    }
    pleat_device_free(b->context, workspace);
    return status;
}

static pleat_status bench_pass(const arguments *args, pleat_context *context, problem_bench *b,
                               pleat_pass pass, pleat_error *error)
{
    pleat_conv_plan *plan;
    TRY(plan_pass(args, context, &b->problem, pass, PLEAT_NHWC, &plan, error));
    double best = INFINITY;
    const pleat_status status = time_plan(args, b, plan, pass, &best, error);
    const double gflops = b->operations / best / 1e9;
    const json_int_t workspace = pleat_conv_plan_workspace(plan);
    json_object_set_new(b->results, pass_keys[pass],
                        json_pack("{s:o, s:s, s:o, s:I}", "ms", json_number(1e3 * best), "algo",
                                  pleat_conv_plan_algo(plan), "gflops", json_number(gflops),
                                  "workspace_bytes", workspace));
    if (status == PLEAT_OK && !args->json)
        printf("%-12s %10.3f ms %8.1f direct GFLOP/s %8.1f MiB  %s\n", pass_keys[pass], 1e3 * best,
               gflops, (double)workspace / 1048576, pleat_conv_plan_algo(plan));
    pleat_conv_plan_destroy(plan);
    return status;
}

static pleat_status bench_passes(const arguments *args, pleat_context *context, problem_bench *b,
                                 pleat_error *error)
{
    if (args->batch != NOT_GIVEN)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--batch goes with a MODEL; a PROBLEM has n=");
    pleat_conv_shapes shapes;
    TRY(read_problem(args->operands[0], &b->problem, &shapes, error));
    b->sizes[0] = product_of(shapes.x, shapes.rank);
    b->sizes[1] = product_of(shapes.w, shapes.rank);
    b->sizes[2] = product_of(shapes.y, shapes.rank);
    /* Every weight meets each pixel of y once, or in a transposed convolution, each of x. */
    const int64_t windows =
        b->problem.transposed ? b->sizes[0] / b->problem.c : b->sizes[2] / b->problem.k;
    b->operations = 2 * (double)b->sizes[1] * (double)windows;
    for (int i = 0; i < 3; i++)
        TRY(pleat_device_alloc(context, b->sizes[i], &b->tensors[i], error));
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++)
        TRY(bench_pass(args, context, b, pass, error));
    return args->json ? print_json(json_incref(b->results), error) : PLEAT_OK;
}

static pleat_status bench_problem(const arguments *args, pleat_context *context, pleat_error *error)
{
    problem_bench b = {.context = context, .results = json_object()};
    const pleat_status status = bench_passes(args, context, &b, error);
    for (int i = 0; i < 3; i++)
        pleat_device_free(context, b.tensors[i]);
    json_decref(b.results);
    return status;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    if (args->micro_batches != NOT_GIVEN && (args->inference || is_problem(args->operands[0])))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--micro-batches divides a training step, and %s has none; leave it out",
                       args->inference ? "--inference" : "a single convolution");
    return (is_problem(args->operands[0]) ? bench_problem : bench_model)(args, context, error);
}

const command bench_command = {
    .name = "bench",
    .operands = "MODEL|PROBLEM",
    .summary = "Time a model's training step, or the three passes of a convolution",
    .details =
        "The data are generated. A MODEL reports its median step, and the mean time of each\n"
        "layer. A PROBLEM, written as for 'pleat conv', reports the best run of each pass,\n"
        "with the filter transform included. A GPU's layers are timed only with --verbose.\n"
        "A network that gives no classes is trained on the squared error of its first output.\n",
    .example = "pleat bench n=16,c=256,h=56,w=56,k=256,r=3,s=3,pad=1",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        " batch micro-batches size inference freeze algo layout seconds parallel batchnorm overlap "
        "gradients ",
    .run = run,
};
