/* A model's plan as JSON. */
#include <math.h>

#include "plan.h"

static json_t *hardware_json(const pleat_hardware *h)
{
    return json_pack("{s:f, s:f, s:I, s:f, s:f, s:f, s:f, s:I, s:f, s:f, s:f}", "flops", h->flops,
                     "memory_bandwidth", h->memory_bandwidth, "memory", (json_int_t)h->memory,
                     "link_gbps", h->link_gbps, "latency_us", h->latency_us, "link_burst",
                     h->link_burst, "host_gbps", h->host_gbps, "node_ranks",
                     (json_int_t)h->node_ranks, "node_gbps", h->node_gbps, "node_latency_us",
                     h->node_latency_us, "one_way_gbps", h->one_way_gbps);
}

static void set_number(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_number(value));
}

/* Reals are printed to 9 digits, and counts in full. */
static void set_count(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key,
                        value < 0x1p62 ? json_integer(llround(value)) : json_number(value));
}

static json_t *estimate_json(const pleat_step_estimate *e)
{
    json_t *object = json_pack("{s:s, s:b, s:b}", "parallel", e->parallel, "fits", (int)e->fits,
                               "modelled_only", 0);
    set_count(object, "micro_batches", (double)e->micro_batches);
    set_count(object, "stages", (double)e->stages);
    set_number(object, "step_seconds", e->seconds);
    set_number(object, "compute_seconds", e->compute_seconds);
    set_number(object, "exchange_seconds", e->exchange_seconds);
    set_number(object, "gradient_seconds", e->gradient_seconds);
    set_number(object, "efficiency", e->efficiency);
    set_count(object, "bytes_sent", e->bytes_sent);
    set_count(object, "memory_bytes", e->memory);
    set_number(object, "exchange_gbps", e->exchange_gbps);
    return object;
}

static json_t *layer_json(const model_plan *plan, int64_t index)
{
    const pleat_planned_layer *layer = plan->info->layers[index];
    json_t *sent = json_object(), *memory = json_object();
    for (int way = 0; way < WAYS; way++) {
        const pleat_step_estimate *e = plan->ways[way];
        set_count(sent, way_names[way], e ? e->layer_bytes_sent[index] : NAN);
        set_count(memory, way_names[way], e ? e->layer_memory[index] : NAN);
    }
    return json_pack("{s:o, s:s, s:f, s:f, s:o, s:o, s:I}", "name", json_text(layer->name), "kind",
                     layer->kind, "parameters", layer->parameters, "forward_flops", layer->flops,
                     "bytes_sent", sent, "memory_bytes", memory, "stage",
                     (json_int_t)plan->ways[WAY_CHOSEN]->layer_stages[index]);
}

static json_t *scaling_json(const model_plan *plan, int index)
{
    json_t *efficiency = json_object();
    for (int way = 0; way < WAYS; way++)
        set_number(efficiency, way_names[way], plan->scaling[index].efficiency[way]);
    const char *best = plan->scaling[index].best;
    return json_pack("{s:i, s:s?, s:o, s:o, s:o}", "ranks", 1 << index, "parallel",
                     best[0] ? best : NULL, "step_seconds",
                     json_number(plan->scaling[index].best_seconds), "required_gbps",
                     json_number(plan->scaling[index].ring_gbps), "efficiency", efficiency);
}

static json_t *advice_json(const pleat_advice *first)
{
    json_t *list = json_array();
    for (const pleat_advice *a = first; a; a = a->next) {
        json_t *item = json_pack("{s:s, s:s}", "flags", a->flags, "effect", a->effect);
        set_number(item, "speedup", a->speedup);
        set_count(item, "memory_bytes", a->memory);
        json_array_append_new(list, item);
    }
    return list;
}

/* The keys of the chosen split are also the object's own. */
json_t *model_plan_json(const model_plan *plan)
{
    const pleat_planner_info *info = plan->info;
    json_t *object = estimate_json(plan->ways[WAY_CHOSEN]), *splits = json_object(),
           *layers = json_array(), *scaling = json_array();
    for (int way = 0; way < WAY_CHOSEN; way++)
        json_object_set_new(splits, way_names[way],
                            plan->ways[way] ? estimate_json(plan->ways[way]) : json_null());
    for (int64_t i = 0; i < info->layer_count; i++)
        json_array_append_new(layers, layer_json(plan, i));
    for (int i = 0; i < DOUBLINGS; i++)
        json_array_append_new(scaling, scaling_json(plan, i));
    set_number(object, "required_gbps", plan->ring_gbps);
    set_number(object, "in_network_gbps", plan->in_network_gbps);
    json_object_set_new(object, "link_limit_ranks",
                        plan->link_limit ? json_integer(plan->link_limit) : json_null());
    json_object_set_new(object, "ranks", json_integer(plan->ranks));
    json_object_set_new(object, "batch", json_integer(info->batch));
    set_count(object, "parameters", info->parameters);
    set_count(object, "forward_flops", info->forward_flops);
    set_count(object, "backward_flops", info->backward_flops);
    json_object_set_new(object, "rehearsed", json_boolean(plan->rehearsed));
    json_object_set_new(object, "hardware", hardware_json(info->hardware));
    json_object_set_new(object, "splits", splits);
    json_object_set_new(object, "scaling", scaling);
    json_object_set_new(object, "layers", layers);
    json_object_set_new(object, "advice", advice_json(plan->advice));
    json_object_set_new(object, "timeline", timeline_json(plan->timelines[WAY_CHOSEN]));
    return object;
}
