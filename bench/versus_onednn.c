/* Times pleat and oneDNN in turn on each pass of each layer, and prints the best times as CSV.
 *
 *     versus_onednn LAYERS.csv [SUITE or LAYER]...
 *
 * oneDNN picks its own memory formats and algorithm, and its reorders are not timed. pleat takes
 * NHWC and KCRS, and transforms the filters in every run. Both get huge pages and OMP_NUM_THREADS
 * threads. Each row ends with the least work of pleat's algorithm, and the machine's rates. */
#include <math.h>
#include <oneapi/dnnl/dnnl.h>
#include <stdlib.h>

#include "conv/plan.h"
#include "layers.h"
#include "machine.h"

#define SECONDS_A_PASS 1.0
enum { MIN_ROUNDS = 3, ARGUMENTS = 4 };

static void check(dnnl_status_t status)
{
    if (status != dnnl_success)
        give_up("oneDNN", "a call failed; ONEDNN_VERBOSE=all tells why");
}

typedef struct {
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[ARGUMENTS];
    float *buffers[ARGUMENTS];
} peer_pass;

static dnnl_memory_desc_t any_format(int rank, const dnnl_dims_t sizes)
{
    dnnl_memory_desc_t description;
    check(
        dnnl_memory_desc_create_with_tag(&description, rank, sizes, dnnl_f32, dnnl_format_tag_any));
    return description;
}

static dnnl_primitive_desc_t describe_pass(dnnl_engine_t engine, const bench_layer *layer, int pass)
{
    const pleat_conv_problem *p = &layer->problem;
    dnnl_memory_desc_t x = any_format(4, (dnnl_dims_t){p->n, p->c, p->h, p->w});
    dnnl_memory_desc_t y = any_format(4, (dnnl_dims_t){p->n, p->k, layer->p, layer->q});
    dnnl_memory_desc_t w = p->groups > 1
                               ? any_format(5, (dnnl_dims_t){p->groups, p->k / p->groups,
                                                             p->c / p->groups, p->r, p->s})
                               : any_format(4, (dnnl_dims_t){p->k, p->c, p->r, p->s});
    const dnnl_dims_t stride = {p->stride_h, p->stride_w}, dilation = {0},
                      pad = {p->pad_top, p->pad_left};
    dnnl_primitive_attr_t attributes;
    check(dnnl_primitive_attr_create(&attributes));
    check(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user));
    dnnl_primitive_desc_t forward, backward = NULL;
    check(dnnl_convolution_forward_primitive_desc_create(&forward, engine, dnnl_forward_training,
                                                         dnnl_convolution_auto, x, w, NULL, y,
                                                         stride, dilation, pad, pad, attributes));
    if (pass == PLEAT_GRAD_INPUT)
        check(dnnl_convolution_backward_data_primitive_desc_create(
            &backward, engine, dnnl_convolution_auto, x, w, y, stride, dilation, pad, pad, forward,
            attributes));
    if (pass == PLEAT_GRAD_WEIGHT)
        check(dnnl_convolution_backward_weights_primitive_desc_create(
            &backward, engine, dnnl_convolution_auto, x, w, NULL, y, stride, dilation, pad, pad,
            forward, attributes));
    if (backward)
        dnnl_primitive_desc_destroy(forward);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_memory_desc_destroy(x);
    dnnl_memory_desc_destroy(y);
    dnnl_memory_desc_destroy(w);
    return backward ? backward : forward;
}

static peer_pass peer_create(dnnl_engine_t engine, const bench_layer *layer, int pass)
{
    static const int roles[3][ARGUMENTS] = {
        [PLEAT_FORWARD] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD},
        [PLEAT_GRAD_INPUT] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST,
                              DNNL_ARG_SCRATCHPAD},
        [PLEAT_GRAD_WEIGHT] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST,
                               DNNL_ARG_SCRATCHPAD},
    };
    peer_pass peer;
    dnnl_primitive_desc_t description = describe_pass(engine, layer, pass);
    check(dnnl_primitive_create(&peer.primitive, description));
    for (int i = 0; i < ARGUMENTS; i++) {
        const_dnnl_memory_desc_t format =
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, roles[pass][i]);
        peer.buffers[i] = noise_floats((int64_t)dnnl_memory_desc_get_size(format) / 4 + 1);
        peer.arguments[i].arg = roles[pass][i];
        check(dnnl_memory_create(&peer.arguments[i].memory, format, engine, peer.buffers[i]));
    }
    dnnl_primitive_desc_destroy(description);
    return peer;
}

static void peer_destroy(peer_pass *peer)
{
    for (int i = 0; i < ARGUMENTS; i++) {
        dnnl_memory_destroy(peer->arguments[i].memory);
        pleat_free(peer->buffers[i]);
    }
    dnnl_primitive_destroy(peer->primitive);
}

/* Those of the products; transforms count as no work. */
static double least_flops(const pleat_context *context, const bench_layer *layer, int pass,
                          const char *algo)
{
    conv_task task = {.pass = (pleat_pass)pass};
    conv_plan plan;
    if (geometry_from_problem(&layer->problem, &task.geometry, NULL) ||
        !conv_plan_named(&context->cpu, &task, algo, context->workspace_limit, &plan))
        give_up(layer->name, "its plan could not be made again");
    return 2 * plan.needs.multiplies;
}

static void compare_pass(pleat_context *context, dnnl_engine_t engine, dnnl_stream_t stream,
                         const bench_layer *layer, int pass, const char *rates)
{
    pleat_error error;
    pleat_conv_plan *plan;
    if (pleat_conv_plan_create(context, &layer->problem, (pleat_pass)pass, NULL, &plan, &error))
        give_up(layer->name, error.message);
    float *y = noise_floats(layer->floats[0]), *x = noise_floats(layer->floats[1]),
          *w = noise_floats(layer->floats[2]);
    float *workspace = noise_floats(pleat_conv_plan_workspace(plan) / 4 + 1);
    peer_pass peer = peer_create(engine, layer, pass);

    const int64_t n = layer->problem.n;
    const double deadline = seconds_now() + SECONDS_A_PASS;
    double ours = INFINITY, theirs = INFINITY;
    for (int round = 0; round < MIN_ROUNDS || seconds_now() < deadline; round++) {
        const double start = seconds_now();
        check(dnnl_primitive_execute(peer.primitive, stream, ARGUMENTS, peer.arguments));
        check(dnnl_stream_wait(stream));
        const double middle = seconds_now();
        if (pass == PLEAT_FORWARD ? pleat_conv_forward(plan, n, x, w, NULL, y, workspace, &error)
            : pass == PLEAT_GRAD_INPUT
                ? pleat_conv_grad_input(plan, n, y, w, x, workspace, &error)
                : pleat_conv_grad_weight(plan, n, x, y, w, NULL, workspace, &error))
            give_up(layer->name, error.message);
        ours = fmin(ours, seconds_now() - middle);
        theirs = fmin(theirs, middle - start);
    }
    const dnnl_version_t *version = dnnl_version();
    printf("%s,%s,%d,%.3f,%.3f,%s,%d.%d.%d,%g,%g,%s\n", layer->suite, layer->name, pass, 1e3 * ours,
           1e3 * theirs, pleat_conv_plan_algo(plan), version->major, version->minor, version->patch,
           least_flops(context, layer, pass, pleat_conv_plan_algo(plan)),
           4 * (double)(layer->floats[0] + layer->floats[1] + layer->floats[2]), rates);
    fflush(stdout);
    peer_destroy(&peer);
    pleat_free(x);
    pleat_free(y);
    pleat_free(w);
    pleat_free(workspace);
    pleat_conv_plan_destroy(plan);
}

int main(int argc, char **argv)
{
    FILE *csv = argc > 1 ? fopen(argv[1], "r") : NULL;
    if (!csv)
        give_up("usage", "versus_onednn LAYERS.csv [SUITE or LAYER]...");
    pleat_error error;
    pleat_context *context;
    if (pleat_context_create(NULL, &context, &error))
        give_up("pleat", error.message);
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    check(dnnl_engine_create(&engine, dnnl_cpu, 0));
    check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));

    char rates[64];
    const double earlier_peak = best_peak(context), bandwidth = memory_bandwidth(&context->cpu);
    snprintf(rates, sizeof rates, "%g,%g", fmax(earlier_peak, best_peak(context)), bandwidth);
    puts(
        "suite,layer,pass,pleat_ms,onednn_ms,algo,onednn_version,flops,bytes,peak_flops,bandwidth");
    for (bench_layer layer; next_layer(csv, argv + 2, argc - 2, &layer);)
        for (int pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++)
            if (pass_counts(&layer, pass))
                compare_pass(context, engine, stream, &layer, pass, rates);
    dnnl_stream_destroy(stream);
    dnnl_engine_destroy(engine);
    pleat_context_destroy(context);
    fclose(csv);
    return EXIT_SUCCESS;
}
