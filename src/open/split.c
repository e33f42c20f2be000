/* The split of a new model. */
#include <inttypes.h>
#include <string.h>

#include "backend/backend.h"
#include "model/ties.h"
#include "open/opening.h"
#include "planner/planner.h"

#define CALIBRATION_SECONDS 0.15
#define WORTH_A_NOTICE 1.1 /* times as fast */

int64_t intended_batch(const opening *o)
{
    if (o->options->batch > 0)
        return o->options->batch;
    if (o->weights && o->weights->model && o->weights->model->run.step > 0 &&
        (!o->builtin || o->weights == &o->checkpoint))
        return o->weights->model->recipe.batch;
    if (o->task)
        return usual_batch_of_patches(o->task, o->graph.nodes[0].shape);
    const int64_t usual =
        o->builtin ? o->builtin->batch : general_recipe(o->graph.nodes[0].shape).batch;
    return o->measures_norms ? min64(usual, RESTORED_BATCH) : usual;
}

static int64_t intended_gradient_bytes(const opening *o)
{
    int64_t dtype = o->options->gradient_dtype;
    if (dtype == PLEAT_DTYPE_DEFAULT && o->checkpoint.model)
        dtype = o->checkpoint.model->recipe.gradient_dtype;
    return dtype == PLEAT_DTYPE_BF16 ? 2 : 4;
}

static void explain(const pleat_planner *p, const split_choice *choice, bool measured)
{
    const pleat_step_estimate *best = &choice->best.estimate, *next = &choice->runner_up.estimate,
                              *withheld = &choice->withheld.estimate;
    text_buffer rival = {0};
    if (next->fits)
        text_append(&rival, "; %s would take %.4g ms, %.4g of them on messages", next->parallel,
                    1e3 * next->seconds, 1e3 * (next->seconds - next->compute_seconds));
    context_notice(p->context,
                   "chose %s: about %.4g ms a step, %.4g of them on messages, over %s link of %.3g "
                   "Gbit/s%s",
                   best->parallel, 1e3 * best->seconds,
                   1e3 * (best->seconds - best->compute_seconds),
                   measured ? "a measured" : "an assumed", p->hardware.link_gbps,
                   rival.chars && !rival.failed ? rival.chars
                   : withheld->fits             ? ""
                                                : "; no other split fits");
    free(rival.chars);
    if (withheld->fits && best->seconds > WORTH_A_NOTICE * withheld->seconds)
        context_notice(p->context,
                       "with --micro-batches %" PRId64 ", %s would be %.1f times as fast; %s "
                       "would then measure each micro-batch alone",
                       withheld->micro_batches, withheld->parallel,
                       best->seconds / withheld->seconds,
                       p->learns_norms ? "batch norm" : "batch-dice");
}

static pleat_status plan_split(const opening *o, const pleat_hardware *hardware, rank_split *split,
                               pleat_error *error)
{
    /* With none given or stored, each split has its usual number. */
    const bool is_settled = o->options->micro_batches > 0 || o->checkpoint.model;
    const pleat_planner_options options = {.hardware = hardware,
                                           .batch = intended_batch(o),
                                           .gradient_bytes = intended_gradient_bytes(o),
                                           .micro_batches =
                                               is_settled ? intended_micro_batches(o, *split) : 0};
    bool frozen[MAX_NODES];
    pleat_loss loss;
    list_intended_frozen(o, frozen);
    TRY(foresee_loss(o, &loss, error));
    pleat_planner *p;
    TRY(planner_create(o->context, &o->graph, &options, &p, error));
    p->frozen = frozen;
    p->loss = loss;
    split_choice choice;
    const pleat_status status = choose_fastest(p, o->context->world.size, &choice, error);
    if (status == PLEAT_OK)
        explain(p, &choice, hardware->link_gbps > 0);
    *split = choice.best.plan.split;
    planner_destroy(p);
    return status;
}

/* Other splits could give the copies of a tied tensor to different ranks. */
static pleat_status take_split(const opening *o, const char *text, rank_split *split,
                               pleat_error *error)
{
    const int ranks = o->context->world.size;
    const node *tied = first_tied_node(&o->graph);
    TRY(split_parse(text, ranks, split, error));
    if (tied && split_parts(*split) > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "layer '%s' shares a tensor with another, which only a data split or a "
                    "pipeline can do; use data=%d",
                    tied->name, ranks);
    return PLEAT_OK;
}

/* Only "auto" measures, since a split that varied from run to run would change the rounding. */
pleat_status choose_split(const opening *o, rank_split *split, pleat_error *error)
{
    const char *text = o->options->parallel;
    const comm *world = &o->context->world;
    const bool automatic = text && strcmp(text, "auto") == 0;
    const compute_device device = context_device(o->context);
    const bool plans =
        world->size > 1 && device_traits(&device)->takes_model_splits &&
        (automatic || (!text && intended_batch(o) < world->size && !first_tied_node(&o->graph)));
    *split = (rank_split){world->size, 1, 1, 1};
    if (!comm_any(world, plans))
        return text && !automatic ? take_split(o, text, split, error) : PLEAT_OK;
    if (comm_any(world, !plans))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the ranks were given different batches or splits");
    pleat_hardware hardware = {0};
    if (comm_any(world, automatic && !o->context->deterministic))
        TRY(hardware_measure(o->context, CALIBRATION_SECONDS, &hardware, error));
    TRY(comm_agree(world, world->rank == 0 ? plan_split(o, &hardware, split, error) : PLEAT_OK,
                   error));
    comm_broadcast(world, split, sizeof *split, 0);
    return PLEAT_OK;
}
