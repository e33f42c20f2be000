#include "ops/moves/pick.h"

#include "base/memory.h"
#include "kernels/picks.h"

extern const op op_pick, op_concat;

enum { TASK_VALUES = 8192, TASK_PIXELS_STEP = 8 };

typedef struct {
    const node *nodes; /* of the earlier graph */
    int place;
} pick_settings;

static bool moves_only_channels(const node *nodes, const node *n)
{
    return n->op && n->op->channel_source && !n->needs_gradient && !n->share.runner &&
           n->op->channel_source(n, nodes, 0).place != NO_INPUT;
}

static channel_place origin_of(const node *nodes, int place, int64_t channel)
{
    channel_place at = {place, channel};
    while (moves_only_channels(nodes, &nodes[at.place]))
        at = nodes[at.place].op->channel_source(&nodes[at.place], nodes, at.channel);
    return at;
}

/* Numbers the node's inputs in the order in which they come up. NO_INPUT if there are too many. */
static int input_for(node *n, int place)
{
    for (int i = n->input_count - 1; i >= 0; i--)
        if (n->inputs[i] == place)
            return i;
    if (n->input_count == MAX_INPUTS)
        return NO_INPUT;
    n->inputs[n->input_count] = place;
    return n->input_count++;
}

static bool is_lone_concat(const node *nodes, const node *n)
{
    bool is = n->op == &op_concat;
    for (int i = 0; is && i < n->input_count; i++)
        is = !moves_only_channels(nodes, &nodes[n->inputs[i]]);
    return is;
}

node shortest_pick(const graph *g, int place, const compute_device *device)
{
    const node *old = &g->nodes[place];
    if (!op_pick.run[device->kind] || !moves_only_channels(g->nodes, old) ||
        is_lone_concat(g->nodes, old))
        return *old;
    node n = *old;
    n.input_count = 0;
    /* Where the next channel comes from, if whole inputs just follow each other. */
    int input = 0;
    int64_t channel = 0;
    bool joins = true;
    for (int64_t c = 0; c < n.shape.c; c++) {
        const channel_place from = origin_of(g->nodes, place, c);
        const int own = input_for(&n, from.place);
        if (own == NO_INPUT)
            return *old;
        joins = joins && own == input && from.channel == channel;
        channel = (channel + 1) % g->nodes[from.place].shape.c;
        input += channel == 0;
    }
    memset(n.settings, 0, sizeof n.settings);
    n.op = joins && channel == 0 && n.input_count > 1 ? &op_concat : &op_pick;
    if (n.op == &op_pick)
        *SETTINGS_OF(&n, pick_settings) = (pick_settings){g->nodes, place};
    return n;
}

/* Appends the terms of the vector that starts at channel `first`; there are `lanes` at most. */
static pick_term *add_terms(const layer *l, node *numbering, int64_t first, pick_term *term)
{
    const pick_settings *s = SETTINGS_OF(l->node, pick_settings);
    const int64_t lanes = l->device.cpu.kernels->lanes,
                  count = min64(lanes, l->node->shape.c - first);
    channel_place from[LINE] = {0};
    for (int lane = 0; lane < count; lane++) {
        from[lane] = origin_of(s->nodes, s->place, first + lane);
        from[lane].place = input_for(numbering, from[lane].place);
    }
    for (int64_t left = count; left > 0; term++) {
        const channel_place *lowest = NULL;
        for (const channel_place *p = from; p < from + count; p++)
            if (p->place != NO_INPUT && (!lowest || p->channel < lowest->channel))
                lowest = p;
        const int64_t pitch = l->inputs[lowest->place].c, width = min64(lanes, pitch);
        *term = (pick_term){.input = lowest->place,
                            .first = min64(lowest->channel, pitch - width),
                            .width = width,
                            .pitch = pitch};
        for (int lane = 0; lane < count; lane++) {
            if (from[lane].place != term->input || from[lane].channel >= term->first + width)
                continue;
            term->from[lane] = (int32_t)(from[lane].channel - term->first);
            term->taken[lane] = -1;
            from[lane].place = NO_INPUT;
            left--;
        }
        term->ends_vector = left == 0;
    }
    return term;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t channels = l->node->shape.c;
    pick_term *next = l->state = memory_zeroed(channels, sizeof *next);
    if (!next)
        return FAIL_MEMORY(error, (size_t)channels * sizeof *next, "a layer");
    node numbering = {0};
    for (int64_t first = 0; first < channels; first += l->device.cpu.kernels->lanes)
        next = add_terms(l, &numbering, first, next);
    return PLEAT_OK;
}

typedef struct {
    channel_picks all;
    const picks_kernels *kernels;
    int64_t task_pixels;
} pick_job;

static void pick_task(const void *shared, int64_t item, int thread)
{
    const pick_job *job = shared;
    channel_picks part = job->all;
    part.pixels = block_range(item, job->task_pixels, part.pixels.end);
    job->kernels->pick(&part);
}

static void forward(const layer *l, const layer_call *call)
{
    const int64_t channels = l->node->shape.c, pixels = call->n * shape_pixels(l->node->shape);
    const int threads = l->device.cpu.threads;
    const int64_t tasks = round_up(ceil_div(pixels * channels, TASK_VALUES), threads);
    const pick_job job = {{l->state, call->x, call->y, channels, {0, pixels}},
                          picks_kernels_for(l->device.cpu.kernels, l->type),
                          round_up(ceil_div(pixels, tasks), TASK_PIXELS_STEP)};
    parallel_for_nearby(threads, ceil_div(pixels, job.task_pixels), pick_task, &job);
}

static const op_runner on_cpu = {
    .choose_type = keeps_its_input_type, .prepare = prepare, .forward = forward};

const op op_pick = {.name = "pick", .run = {[BACKEND_CPU] = &on_cpu}};
