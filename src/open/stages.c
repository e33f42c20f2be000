/* The stages of a new model's pipeline, and its micro-batches. */
#include "compile/stage_cuts.h"
#include "model/freeze.h"
#include "open/opening.h"

int64_t intended_micro_batches(const opening *o, rank_split split)
{
    const int64_t batch = intended_batch(o);
    if (o->options->micro_batches > 0)
        return min64(o->options->micro_batches, batch);
    return o->checkpoint.model ? clamp64(o->checkpoint.model->recipe.micro_batches, 1, batch)
                               : usual_micro_batches(&o->graph, split, batch);
}

void list_intended_frozen(const opening *o, bool *frozen)
{
    const char *patterns = o->options->freeze;
    if (!patterns && o->checkpoint.model)
        patterns = o->checkpoint.model->recipe.freeze;
    list_frozen_nodes(patterns, &o->graph, frozen);
}

static void explain(const opening *o, int stages)
{
    const graph *g = &o->graph;
    text_buffer names = {0};
    for (int place = g->input_count, next = 0; place < g->count; place++) {
        const node *n = &g->nodes[place];
        if (n->stage != next)
            continue;
        next++;
        text_append(&names, "%s%s", next == 1 ? "" : next < stages ? ", " : " and ", n->name);
    }
    if (names.chars && !names.failed)
        context_notice(o->context, "the pipeline's %d stages begin at %s", stages, names.chars);
    free(names.chars);
}

/* A run's `machine` ends in its split. */
static bool repeats_the_checkpoint(opening *o, rank_split split)
{
    const pleat_model *saved = o->checkpoint.model;
    const char *its_split = saved ? strrchr(saved->run.machine, ' ') : NULL;
    return its_split && strcmp(its_split + 1, split_format(split).chars) == 0 &&
           intended_micro_batches(o, split) ==
               min64(saved->recipe.micro_batches, intended_batch(o)) &&
           repeat_stage_cuts(&saved->run.choices, split_stages(split), &o->graph);
}

static pleat_status cut(opening *o, rank_split split, pleat_error *error)
{
    if (repeats_the_checkpoint(o, split))
        return PLEAT_OK;
    bool frozen[MAX_NODES];
    list_intended_frozen(o, frozen);
    const pipeline_work work = {split, intended_batch(o), intended_micro_batches(o, split), frozen};
    /* In deterministic mode the workers do not follow the threads, and neither may the cuts. */
    const pleat_context *real = o->context;
    pleat_context priced = {
        .cpu = real->cpu, .arithmetic = real->arithmetic, .workspace_limit = real->workspace_limit};
    priced.cpu.threads = priced.cpu.workers;
    rank_machine machine = nominal_machine(&priced);
    const pleat_status status = cut_stages(&machine, &work, &o->graph, error);
    rank_machine_free(&machine);
    return status;
}

/* Rank 0 cuts, because ranks with other processors would price the layers otherwise. */
pleat_status choose_stages(opening *o, rank_split split, pleat_error *error)
{
    const comm *world = &o->context->world;
    graph *g = &o->graph;
    if (!comm_any(world, split_stages(split) > 1))
        return PLEAT_OK;
    if (!comm_all_same(world, split_stages(split)) || !comm_all_same(world, g->count))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the ranks opened different networks or splits");
    /* All fail alike, so that the message blames no rank. */
    pleat_error verdict = {.status = PLEAT_OK};
    if (world->rank == 0)
        verdict.status = cut(o, split, &verdict);
    comm_broadcast(world, &verdict, sizeof verdict, 0);
    if (verdict.status != PLEAT_OK)
        return FAIL(error, verdict.status, "%s", verdict.message);
    int stages[MAX_NODES];
    for (int place = 0; place < g->count; place++)
        stages[place] = g->nodes[place].stage;
    comm_broadcast(world, stages, g->count * (int64_t)sizeof *stages, 0);
    for (int place = 0; place < g->count; place++)
        g->nodes[place].stage = stages[place];
    if (world->rank == 0)
        explain(o, split_stages(split));
    return PLEAT_OK;
}
