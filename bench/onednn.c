/* For the affinity of threads. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "onednn.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <sched.h>
#include <stdlib.h>

struct onednn_pass {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[PASS_ARRAYS];
};

static void check(dnnl_status_t status)
{
    if (status != dnnl_success)
        give_up("oneDNN", "a call failed; ONEDNN_VERBOSE=all tells why");
}

/* A layer in oneDNN's terms. */
typedef struct {
    dnnl_memory_desc_t x, w, y;
    dnnl_dims_t stride, gaps, before, after;
} peer_layer;

static dnnl_memory_desc_t any_format(int rank, const dnnl_dims_t sizes)
{
    dnnl_memory_desc_t description;
    check(
        dnnl_memory_desc_create_with_tag(&description, rank, sizes, dnnl_f32, dnnl_format_tag_any));
    return description;
}

static peer_layer translate(const bench_layer *layer)
{
    const pleat_conv_problem *p = &layer->problem;
    const int rank = (int)layer->shapes.rank, axes = rank - 2;
    const int64_t after[SPATIAL_AXES] = {p->pad_back - p->output_pad_d,
                                         p->pad_bottom - p->output_pad_h,
                                         p->pad_right - p->output_pad_w};
    peer_layer peer = {0};
    dnnl_dims_t x = {p->n, p->c}, y = {p->n, p->k},
                w = {p->groups, p->k / p->groups, p->c / p->groups};
    for (int i = 0; i < axes; i++) {
        const int axis = SPATIAL_AXES - axes + i;
        const conv_axis *a = &layer->geometry.axes[axis];
        x[2 + i] = layer->shapes.x[2 + i];
        y[2 + i] = layer->shapes.y[2 + i];
        w[3 + i] = a->taps;
        peer.stride[i] = a->stride;
        peer.gaps[i] = a->dilation - 1;
        peer.before[i] = a->pad;
        peer.after[i] = after[axis];
    }
    peer.x = any_format(rank, x);
    peer.y = any_format(rank, y);
    if (p->groups == 1)
        for (int i = 0; i < rank; i++)
            w[i] = w[i + 1];
    peer.w = any_format(rank + (p->groups > 1), w);
    return peer;
}

static dnnl_primitive_desc_t describe(dnnl_engine_t engine, const bench_layer *layer,
                                      pleat_pass pass)
{
    const peer_layer l = translate(layer);
    const bool transposed = layer->problem.transposed;
    const dnnl_alg_kind_t algorithm =
        transposed ? dnnl_deconvolution_direct : dnnl_convolution_auto;
    dnnl_primitive_attr_t attributes;
    check(dnnl_primitive_attr_create(&attributes));
    check(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user));
    dnnl_primitive_desc_t forward, backward = NULL;
    check((transposed ? dnnl_deconvolution_forward_primitive_desc_create
                      : dnnl_convolution_forward_primitive_desc_create)(
        &forward, engine, dnnl_forward_training, algorithm, l.x, l.w, NULL, l.y, l.stride, l.gaps,
        l.before, l.after, attributes));
    if (pass == PLEAT_GRAD_INPUT)
        check((transposed ? dnnl_deconvolution_backward_data_primitive_desc_create
                          : dnnl_convolution_backward_data_primitive_desc_create)(
            &backward, engine, algorithm, l.x, l.w, l.y, l.stride, l.gaps, l.before, l.after,
            forward, attributes));
    if (pass == PLEAT_GRAD_WEIGHT)
        check((transposed ? dnnl_deconvolution_backward_weights_primitive_desc_create
                          : dnnl_convolution_backward_weights_primitive_desc_create)(
            &backward, engine, algorithm, l.x, l.w, NULL, l.y, l.stride, l.gaps, l.before, l.after,
            forward, attributes));
    if (backward)
        dnnl_primitive_desc_destroy(forward);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_memory_desc_destroy(l.x);
    dnnl_memory_desc_destroy(l.y);
    dnnl_memory_desc_destroy(l.w);
    return backward ? backward : forward;
}

static const_dnnl_memory_desc_t format_of(const onednn_pass *peer, int array)
{
    return dnnl_primitive_desc_query_md(peer->description, dnnl_query_exec_arg_md,
                                        peer->arguments[array].arg);
}

onednn_pass *onednn_create(const bench_layer *layer, pleat_pass pass)
{
    static const int roles[3][PASS_ARRAYS] = {
        [PLEAT_FORWARD] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD},
        [PLEAT_GRAD_INPUT] = {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC,
                              DNNL_ARG_SCRATCHPAD},
        [PLEAT_GRAD_WEIGHT] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS,
                               DNNL_ARG_SCRATCHPAD},
    };
    onednn_pass *peer = malloc(sizeof *peer);
    if (!peer)
        give_up("oneDNN", "out of memory");
    check(dnnl_engine_create(&peer->engine, dnnl_cpu, 0));
    check(dnnl_stream_create(&peer->stream, peer->engine, dnnl_stream_default_flags));
    peer->description = describe(peer->engine, layer, pass);
    check(dnnl_primitive_create(&peer->primitive, peer->description));
    for (int i = 0; i < PASS_ARRAYS; i++) {
        peer->arguments[i].arg = roles[pass][i];
        check(dnnl_memory_create(&peer->arguments[i].memory, format_of(peer, i), peer->engine,
                                 DNNL_MEMORY_NONE));
    }
    return peer;
}

void onednn_destroy(onednn_pass *peer)
{
    for (int i = 0; i < PASS_ARRAYS; i++)
        dnnl_memory_destroy(peer->arguments[i].memory);
    dnnl_primitive_destroy(peer->primitive);
    dnnl_primitive_desc_destroy(peer->description);
    dnnl_stream_destroy(peer->stream);
    dnnl_engine_destroy(peer->engine);
    free(peer);
}

int64_t onednn_floats(const onednn_pass *peer, int array)
{
    return (int64_t)dnnl_memory_desc_get_size(format_of(peer, array)) / 4 + 1;
}

void onednn_bind(onednn_pass *peer, float *const arrays[PASS_ARRAYS])
{
    for (int i = 0; i < PASS_ARRAYS; i++)
        check(dnnl_memory_set_data_handle(peer->arguments[i].memory, arrays[i]));
}

void onednn_run(const onednn_pass *peer)
{
    check(dnnl_primitive_execute(peer->primitive, peer->stream, PASS_ARRAYS, peer->arguments));
    check(dnnl_stream_wait(peer->stream));
}

void onednn_release_cores(void)
{
    omp_pause_resource_all(omp_pause_soft);
}

void onednn_take_cores(void)
{
    /* A new thread may start on its parent's core, and stay there for longer than a turn. */
    const int parents_core = sched_getcpu();
#pragma omp parallel
    {
        cpu_set_t cores;
        if (omp_get_thread_num() > 0 && parents_core >= 0 &&
            sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) > 1) {
            CPU_CLR((size_t)parents_core, &cores);
            sched_setaffinity(0, sizeof cores, &cores);
        }
    }
}

const char *onednn_algo(const onednn_pass *peer)
{
    const char *name;
    check(dnnl_primitive_desc_query(peer->description, dnnl_query_impl_info_str, 0, (void *)&name));
    return name;
}

const char *onednn_version(void)
{
    static char text[40];
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, sizeof text, "%d.%d.%d", version->major, version->minor, version->patch);
    return text;
}
