#include "ops/resampling.h"

#include "backend/cpu/resample.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/kernels/resample_params.h"
#include "base/memory.h"

struct tap_list {
    int64_t count, last_source;
    double last_weight;
    range reach;      /* of the sources */
    int64_t origin;   /* the place of the first source that the layer is given */
    int32_t *sources; /* NULL, as `weights` is, to only count */
    float *weights;
    bool is_new_result;
};

void add_tap(tap_list *taps, int64_t source, double weight)
{
    if (weight == 0)
        return;
    if (taps->count == 0)
        taps->reach = (range){source, source + 1};
    taps->reach = (range){min64(taps->reach.first, source), max64(taps->reach.end, source + 1)};
    const bool repeats = !taps->is_new_result && source == taps->last_source;
    taps->count += !repeats;
    taps->last_weight = weight + (repeats ? taps->last_weight : 0);
    taps->last_source = source;
    taps->is_new_result = false;
    if (taps->sources) {
        taps->sources[taps->count - 1] = (int32_t)(source - taps->origin);
        taps->weights[taps->count - 1] = (float)taps->last_weight;
    }
}

/* Some results along one axis. */
typedef struct {
    const node *n;
    tap_lister *list_taps; /* NULL for an axis of size 1 */
    int axis;
    int64_t size; /* of the whole input */
    range results;
} result_run;

/* `starts` is optional. */
static void list_run(const result_run *s, tap_list *taps, int32_t *starts)
{
    for (int64_t i = s->results.first; i < s->results.end; i++) {
        taps->is_new_result = true;
        if (s->list_taps)
            s->list_taps(s->n, s->axis, s->size, i, taps);
        else
            add_tap(taps, 0, 1);
        if (starts)
            starts[i + 1 - s->results.first] = (int32_t)taps->count;
    }
}

/* Along an axis that the result covers whole, that counts as the whole input. */
tensor_region region_under_taps(const node *n, tensor_shape input, tensor_region result,
                                tap_lister *list_taps)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        tap_list taps = {.reach = {0, input.size[axis]}};
        if (range_size(result.axes[axis]) < n->share.whole.size[axis]) {
            taps.reach = (range){0, 0};
            list_run(&(result_run){n, list_taps, axis, input.size[axis], result.axes[axis]}, &taps,
                     NULL);
        }
        result.axes[axis] = taps.reach;
    }
    return result;
}

/* ---- Tables ---- */

typedef struct {
    resampling ways[2]; /* forward, and backward */
    int64_t images;     /* in a sample, or in a block of lanes */
    int64_t word_count;
    int32_t words[]; /* all the tables; weights are floats */
} resampling_state;

typedef struct {
    int32_t *starts, *sources;
    float *weights;
} table_room;

static int64_t table_words(int64_t results, int64_t taps)
{
    return results + 1 + 2 * taps;
}

static table_room take_room(resampling_state *state, int64_t results, int64_t taps)
{
    int32_t *starts = state->words + state->word_count, *sources = starts + results + 1;
    state->word_count += table_words(results, taps);
    return (table_room){starts, sources, (float *)(sources + taps)};
}

static axis_taps table_in(table_room room, int64_t in, int64_t out)
{
    axis_taps a = {in, out, room.starts, room.sources, room.weights, .only_copies = true};
    for (int64_t i = 0; i < out; i++)
        a.most_taps = max64(a.most_taps, a.starts[i + 1] - a.starts[i]);
    for (int64_t i = 0; i < a.starts[out]; i++)
        a.only_copies &= a.most_taps == 1 && a.weights[i] == 1;
    return a;
}

/* Sorts the taps by source. Each start counts down from its end, so results stay in order. */
static axis_taps transposed_table(const axis_taps *a, table_room room)
{
    for (int64_t tap = 0; tap < a->starts[a->out]; tap++)
        room.starts[a->sources[tap]]++;
    for (int64_t i = 0; i < a->in; i++)
        room.starts[i + 1] += room.starts[i];
    for (int64_t result = a->out; result-- > 0;) {
        for (int64_t tap = a->starts[result + 1]; tap-- > a->starts[result];) {
            const int64_t place = --room.starts[a->sources[tap]];
            room.sources[place] = (int32_t)result;
            room.weights[place] = a->weights[tap];
        }
    }
    return table_in(room, a->out, a->in);
}

/* Also gives the size of the layer's own input along the axis. */
static result_run run_along(const layer *l, const resampler *how, int axis, int64_t *in)
{
    const node *n = l->node;
    if (!how->along_channels) {
        *in = l->inputs[0].size[axis];
        return (result_run){n, how->list_taps, axis, how->whole_input[axis],
                            n->share.held.axes[axis]};
    }
    *in = axis == AXIS_W ? l->inputs[0].c : 1;
    return axis == AXIS_W ? (result_run){n, how->list_taps, axis, *in, {0, n->shape.c}}
                          : (result_run){.results = {0, 1}};
}

static void fill_tables(const layer *l, const resampler *how, const tap_list *counted,
                        resampling_state *state)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int64_t in;
        const result_run s = run_along(l, how, axis, &in);
        const int64_t out = range_size(s.results), count = counted[axis].count;
        const table_room room = take_room(state, out, count);
        tap_list taps = {.origin = in < s.size ? counted[axis].reach.first : 0,
                         .sources = room.sources,
                         .weights = room.weights};
        list_run(&s, &taps, room.starts);
        state->ways[0].axes[axis] = table_in(room, in, out);
        if (l->needs_dx[0])
            state->ways[1].axes[axis] =
                transposed_table(&state->ways[0].axes[axis], take_room(state, in, count));
    }
}

pleat_status prepare_resampling(layer *l, resampler how, pleat_error *error)
{
    tap_list counted[SPATIAL_AXES] = {0};
    int64_t words = 0, in;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const result_run s = run_along(l, &how, axis, &in);
        list_run(&s, &counted[axis], NULL);
        words += table_words(range_size(s.results), counted[axis].count) +
                 (l->needs_dx[0] ? table_words(in, counted[axis].count) : 0);
    }
    const size_t bytes = sizeof(resampling_state) + (size_t)float_bytes(words);
    resampling_state *state = l->state = words <= GPU_MAX_FLOATS ? calloc(1, bytes) : NULL;
    if (!state)
        return FAIL_MEMORY(error, bytes, "a layer");
    fill_tables(l, &how, counted, state);
    /* In lanes, each channel of a block is an image whose lanes play the part of channels. */
    const tensor_shape shape = l->node->shape;
    const bool in_lanes = l->layout == LAYOUT_LANES;
    state->images = in_lanes ? shape.c : how.along_channels ? shape_pixels(shape) : 1;
    state->ways[0].channels = state->ways[1].channels = in_lanes             ? LANE_IMAGES
                                                        : how.along_channels ? 1
                                                                             : shape.c;
    state->ways[0].fill = how.fill;
    if (!device_traits(&l->device)->uses_host_memory) {
        l->constant_floats = words;
        return PLEAT_OK;
    }
    l->can_write_planes = l->type == VALUES_FP32 && !in_lanes && resamples_to_planes(state->ways);
    l->forward_scratch =
        max64(cpu_resample_scratch(&l->device.cpu, &state->ways[0], false),
              cpu_resample_scratch(&l->device.cpu, &state->ways[0], l->can_write_planes));
    if (l->needs_dx[0])
        l->backward_scratch = cpu_resample_scratch(&l->device.cpu, &state->ways[1], false);
    return PLEAT_OK;
}

/* ---- Running ---- */

void load_resampling(const layer *l, const layer_call *call)
{
    const resampling_state *state = l->state;
    device_upload(&l->device, call->constants, state->words, state->word_count, NULL);
}

static void resample_on_cpu(const layer *l, const layer_call *call, const resampling *r,
                            int64_t images, const float *from, float *to)
{
    cpu_resample(&l->device.cpu, l->type, r, images, from, to, call->planes != NULL, call->scratch);
}

static void resample_on_gpu(const layer *l, const layer_call *call, const resampling *r,
                            int64_t images, const float *from, float *to)
{
    const int32_t *words = ((const resampling_state *)l->state)->words;
    resample_params p = {.channels = divisor_of(r->channels), .fill = r->fill};
    p.count = (int)(images * r->channels);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_taps *a = &r->axes[axis];
        p.axes[axis] =
            (resampled_axis){(int)a->in, (int)(a->starts - words), (int)(a->sources - words),
                             (int)((const int32_t *)a->weights - words), divisor_of(a->out)};
        p.count *= (int)a->out;
    }
    GPU_LAUNCH(l->device.gpu, kernel_in("resample", "resample"), grid_of_threads(p.count), p, from,
               call->constants, to);
}

static void resample(const layer *l, const layer_call *call, int way, const float *from, float *to)
{
    static void (*const run[])(const layer *, const layer_call *, const resampling *, int64_t,
                               const float *, float *) = {
        [BACKEND_CPU] = resample_on_cpu, [BACKEND_GPU] = resample_on_gpu};
    const resampling_state *state = l->state;
    const int64_t blocks = l->layout == LAYOUT_LANES ? ceil_div(call->n, LANE_IMAGES) : call->n;
    run[l->device.kind](l, call, &state->ways[way], blocks * state->images, from, to);
}

void resample_forward(const layer *l, const layer_call *call)
{
    resample(l, call, 0, call->x[0], call->planes ? call->planes : call->y);
}

void resample_backward(const layer *l, const layer_call *call)
{
    resample(l, call, 1, call->dy, call->dx[0]);
}
