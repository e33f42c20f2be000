#include "compile/stage_cuts.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"

/* Bytes a second: on the wire at 10 Gbit/s, and through a rank that sends or receives them. */
#define LINK_SPEED 1.25e9
#define HOST_SPEED 5e9

/* A layer that is parted from the one that would take it in sweeps its tensors in both passes. */
enum { UNFUSED_MOVES = 5 };

/* The place just before a node, or after the last. Times are of a whole step. */
typedef struct {
    double earlier_seconds; /* of all nodes before it */
    int earlier_layers;     /* those that take time */
    double values;          /* of each sample, that cross it */
    double host_seconds;    /* that a cut here adds to the stage on either side */
    double link_seconds;
} boundary;

rank_machine nominal_machine(const pleat_context *context)
{
    const double vectors_a_second = 6e9, bytes_a_second = 2e10; /* of one thread */
    const cpu_team *cpu = &context->cpu;
    return (rank_machine){.context = context,
                          .flops =
                              2 * (double)cpu->kernels->lanes * vectors_a_second * cpu->threads,
                          .memory_bandwidth = bytes_a_second * sqrt(cpu->threads),
                          .runs_our_kernels = true};
}

int64_t busy_micro_batches(rank_split split, int64_t batch)
{
    const int64_t for_each_stage = 4, stages = split_stages(split);
    return stages > 1 ? clamp64(batch / split.data, 1, for_each_stage * stages) : 1;
}

int64_t usual_micro_batches(const graph *g, rank_split split, int64_t batch)
{
    const int64_t least_samples = graph_learns_norms(g) ? 8 : 1;
    return clamp64(batch / least_samples, 1, busy_micro_batches(split, batch));
}

static void count_crossings(const graph *g, boundary *at)
{
    int last_reader[MAX_NODES] = {0};
    for (int place = g->input_count; place < g->count; place++)
        for (int i = 0; i < g->nodes[place].input_count; i++)
            last_reader[g->nodes[place].inputs[i]] = place;
    for (int i = 0; i < graph_output_count(g); i++)
        last_reader[graph_output_place(g, i)] = g->count - 1;
    for (int place = g->input_count; place < g->count; place++) {
        const double values = (double)shape_values(g->nodes[place].shape);
        at[place + 1].values += values;
        at[last_reader[place] + 1].values -= values;
    }
    for (int place = 1; place <= g->count; place++)
        at[place].values += at[place - 1].values;
}

/* Besides what its ranks spend on the messages, a cut keeps the first micro-batch on the wire. */
static void price_boundaries(const rank_machine *machine, const pipeline_work *work,
                             const step_setup *setup, const graph *g, const node_price *prices,
                             boundary *at)
{
    const double rounds = (double)work->micro_batches,
                 share = (double)setup->samples / split_parts(work->split),
                 value_size = (double)value_bytes(machine->context->arithmetic, 1);
    count_crossings(g, at);
    for (int place = 0; place < g->count; place++) {
        const double *seconds = prices[place].seconds,
                     bytes = value_size * share * at[place].values;
        const bool takes_time = place >= g->input_count && seconds[FORWARD] > 0;
        const double unfused =
            takes_time || place < g->input_count
                ? 0
                : UNFUSED_MOVES * share * (double)shape_values(g->nodes[place].shape);
        at[place].host_seconds = bytes / LINK_SPEED + rounds * (2 * bytes / HOST_SPEED +
                                                                pass_seconds(machine, 0, unfused));
        at[place].link_seconds = rounds * bytes / LINK_SPEED;
        at[place + 1].earlier_layers = at[place].earlier_layers + takes_time;
        at[place + 1].earlier_seconds = at[place].earlier_seconds + seconds[UPDATE] +
                                        rounds * (seconds[FORWARD] + seconds[BACKWARD]);
    }
}

static double stage_seconds(const boundary *first, const boundary *end)
{
    return first->earlier_layers == end->earlier_layers
               ? INFINITY
               : fmax(end->earlier_seconds - first->earlier_seconds + first->host_seconds +
                          end->host_seconds,
                      first->link_seconds);
}

/* The best way to cut the nodes before some boundary into so many stages. */
typedef struct {
    double seconds; /* of its slowest stage */
    int last_start;
} best_cut;

/* `best` has a row for each number of stages, of an entry for each boundary. */
static void search(const boundary *at, int stages, best_cut *best, graph *g)
{
    const int64_t pitch = g->count + 1;
    for (int end = 0; end <= g->count; end++)
        best[end] = (best_cut){stage_seconds(at, &at[end]), 0};
    for (best_cut *row = best + pitch; row < best + stages * pitch; row += pitch) {
        for (int end = 0; end <= g->count; end++) {
            row[end].seconds = INFINITY;
            for (int first = end - 1;
                 first > 0 &&
                 at[end].earlier_seconds - at[first].earlier_seconds < row[end].seconds;
                 first--) {
                const double seconds =
                    fmax(row[first - pitch].seconds, stage_seconds(&at[first], &at[end]));
                if (seconds < row[end].seconds)
                    row[end] = (best_cut){seconds, first};
            }
        }
    }
    for (int stage = stages - 1, end = g->count; stage >= 0; stage--)
        for (const int first = best[stage * pitch + end].last_start; end > first;)
            g->nodes[--end].stage = stage;
}

static pleat_status cut_by_prices(rank_machine *machine, const pipeline_work *work, graph *g,
                                  step_price *price, boundary *at, pleat_error *error)
{
    const int stages = split_stages(work->split);
    step_setup setup = {.split = work->split,
                        .samples =
                            ceil_div(ceil_div(work->batch, work->micro_batches), work->split.data),
                        .level = DETAILED,
                        .frozen = work->frozen,
                        .adds_gradients = work->micro_batches > 1};
    setup.split.pipeline = 1;
    TRY(price_step(machine, g, &setup, price, error));
    price_boundaries(machine, work, &setup, g, price->nodes, at);
    const int most = (int)min64(at[g->count].earlier_layers, MAX_STAGES);
    if (stages > most)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "this network has the layers for a pipeline of %d stage%s at most, not %d; give "
            "the other ranks to data",
            most, most == 1 ? "" : "s", stages);
    const int64_t entries = (int64_t)stages * (g->count + 1);
    best_cut *best = memory_zeroed(entries, sizeof *best);
    if (!best)
        return FAIL_MEMORY(error, (size_t)entries * sizeof *best, "cutting the stages");
    search(at, stages, best, g);
    free(best);
    return PLEAT_OK;
}

pleat_status cut_stages(rank_machine *machine, const pipeline_work *work, graph *g,
                        pleat_error *error)
{
    step_price price = {.nodes = memory_zeroed(g->count, sizeof *price.nodes)};
    boundary *at = memory_zeroed(g->count + 1, sizeof *at);
    const pleat_status status =
        price.nodes && at
            ? cut_by_prices(machine, work, g, &price, at, error)
            : FAIL_MEMORY(error, (size_t)g->count * sizeof *price.nodes, "cutting the stages");
    free(price.nodes);
    free(at);
    return status;
}

#define CUT_WORDS "a stage begins at "

pleat_status note_stage_cuts(const graph *g, name_list *choices, pleat_error *error)
{
    for (const node *n = g->nodes + 1; n < g->nodes + g->count; n++) {
        if (n->stage == n[-1].stage)
            continue;
        char choice[sizeof CUT_WORDS + MAX_NAME];
        snprintf(choice, sizeof choice, CUT_WORDS "%s", n->name);
        TRY(names_add(choices, choice, error));
    }
    return PLEAT_OK;
}

bool repeat_stage_cuts(const name_list *choices, int stages, graph *g)
{
    bool begins[MAX_NODES] = {false};
    int count = 1;
    for (int64_t i = 0; i < choices->count; i++) {
        const char *choice = choices->items[i];
        const int place = strncmp(choice, CUT_WORDS, strlen(CUT_WORDS)) == 0
                              ? graph_find(g, choice + strlen(CUT_WORDS))
                              : -1;
        if (place > g->input_count && !begins[place]) {
            begins[place] = true;
            count++;
        }
    }
    if (count != stages || stages > MAX_STAGES)
        return false;
    for (int place = 0, stage = 0; place < g->count; place++)
        g->nodes[place].stage = stage += begins[place];
    return true;
}
