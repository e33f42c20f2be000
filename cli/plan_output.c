/* A model's plan as text, and as JSON. */
#include <inttypes.h>
#include <math.h>

#include "plan.h"

figure_text figure(double value, const char *unit)
{
    static const char *const powers[] = {"", "k", "M", "G", "T", "P", "E"};
    figure_text text = {"-"};
    int power = 0;
    for (; value >= 999.5 && power < 6; power++)
        value /= 1000;
    if (isfinite(value))
        snprintf(text.chars, sizeof text.chars, "%.3g%s%s%s", value,
                 power || unit[0] > ' ' ? " " : "", powers[power], unit);
    return text;
}

figure_text duration(double seconds)
{
    figure_text text = {"-"};
    const int power = seconds >= 0.9995 || seconds == 0 ? 0 : seconds >= 0.9995e-3 ? 1 : 2;
    if (isfinite(seconds))
        snprintf(text.chars, sizeof text.chars, seconds >= 999.5 ? "%.4g %s" : "%.3g %s",
                 seconds * pow(1000, power), (const char *[]){"s", "ms", "us"}[power]);
    return text;
}

figure_text percentage(double share)
{
    figure_text text = {"-"};
    if (isfinite(share))
        snprintf(text.chars, sizeof text.chars, share < 0.095 ? "%.1f%%" : "%.0f%%", 100 * share);
    return text;
}

figure_text bit_rate(double gbps)
{
    return figure(1e9 * gbps, "bit/s");
}

static void print_layers(const model_plan *plan)
{
    printf("\n%-26s %10s %10s  %s\n%-48s", "", "", "forward",
           "bytes that all ranks send in a step, and memory on one rank",
           "layer                      parameters      FLOPs");
    for (int way = 0; way < WAY_CHOSEN; way++)
        printf(" %17s", way_names[way]);
    for (int64_t i = 0; i < plan->info->layer_count; i++) {
        const pleat_planned_layer *layer = plan->info->layers[i];
        bool matters = layer->parameters > 0;
        for (int way = 0; way < WAY_CHOSEN; way++)
            matters = matters || (plan->ways[way] && plan->ways[way]->layer_bytes_sent[i] > 0);
        if (!matters)
            continue;
        printf("\n%-26s %10s %10s", printable(layer->name).chars,
               figure(layer->parameters, "").chars, figure(layer->flops, "").chars);
        for (pleat_step_estimate *const *e = plan->ways; e < plan->ways + WAY_CHOSEN; e++)
            printf(" %9s %7s", figure(*e ? (*e)->layer_bytes_sent[i] : NAN, "B").chars,
                   figure(*e ? (*e)->layer_memory[i] : NAN, "B").chars);
    }
    putchar('\n');
}

static void print_ways(const model_plan *plan)
{
    const char *const row = "%-30s %9s %9s %9s %10s %10s %9s %9s %13s%s\n";
    putchar('\n');
    printf(row, "split", "step", "compute", "exchanges", "all-reduce", "efficiency", "sent",
           "memory", "link needed*", "");
    for (int way = 0; way < WAYS; way++) {
        const pleat_step_estimate *e = plan->ways[way];
        if (way == WAY_CHOSEN)
            puts("chosen:");
        if (e)
            printf(row, way == WAY_PIPELINE ? "pipeline (modelled only)" : e->parallel,
                   duration(e->seconds).chars, duration(e->compute_seconds).chars,
                   duration(e->exchange_seconds).chars, duration(e->gradient_seconds).chars,
                   percentage(e->efficiency).chars, figure(e->bytes_sent, "B").chars,
                   figure(e->memory, "B").chars,
                   isinf(e->exchange_gbps) ? "less latency" : bit_rate(e->exchange_gbps).chars,
                   e->fits ? "" : "  does not fit");
        else if (plan->info->layer_count > 0)
            printf("%-30s %s\n", way_names[way], plan->refusals[way].message);
    }
    printf("* to keep the exchanges under %s of the step\n",
           percentage(plan->info->exchange_share).chars);
}

static void print_scaling(const model_plan *plan)
{
    printf("\nEfficiency at this batch:\n%6s", "ranks");
    for (int way = 0; way < WAYS; way++)
        printf(" %8s", way_names[way]);
    printf(" %9s %13s  %s\n", "best step", "ring needs", "best split");
    for (int i = 0; i < DOUBLINGS; i++) {
        printf("%6d", 1 << i);
        for (int way = 0; way < WAYS; way++)
            printf(" %8s", percentage(plan->scaling[i].efficiency[way]).chars);
        printf(" %9s %13s  %s\n", duration(plan->scaling[i].best_seconds).chars,
               bit_rate(plan->scaling[i].ring_gbps).chars,
               plan->scaling[i].best[0] ? plan->scaling[i].best : "none fits");
    }
}

void print_model_plan(const model_plan *plan)
{
    const pleat_planner_info *info = plan->info;
    const pleat_hardware *h = info->hardware;
    printf("%s: %sparameters; %s forward and %s backward for a sample; batch %" PRId64 "\n",
           printable(plan->name).chars, figure(info->parameters, " ").chars,
           figure(info->forward_flops, "FLOP").chars, figure(info->backward_flops, "FLOP").chars,
           info->batch);
    printf("%" PRId64 " rank%s of %s and %s, linked at %s with a latency of %.3g us\n", plan->ranks,
           plan->ranks > 1 ? "s" : "", figure(h->flops, "FLOP/s").chars,
           figure(h->memory_bandwidth, "B/s").chars, bit_rate(h->link_gbps).chars, h->latency_us);
    if (h->node_ranks > 1)
        printf("%" PRId64 " to a node, linked at %s with a latency of %.3g us\n", h->node_ranks,
               bit_rate(h->node_gbps).chars, h->node_latency_us);
    puts(plan->rehearsed ? "Compute times are fitted to timed steps of one rank's share."
                         : "Compute times are modelled; on this machine, --calibrate times them.");
    if (plan->ranks > info->batch)
        puts("A data split leaves ranks idle, since there are more than samples; see --batch.");
    if (info->layer_count > 0)
        print_layers(plan);
    print_ways(plan);
    printf("\nTo hide the gradients' all-reduce, a data split needs %s round a ring, or %s with\n"
           "the sum taken in the network. ",
           bit_rate(plan->ring_gbps).chars, bit_rate(plan->in_network_gbps).chars);
    if (plan->link_limit)
        printf("This link is the limit from %" PRId64 " ranks on.\n", plan->link_limit);
    else
        printf("This link is enough for %d ranks.\n", PLEAT_PLAN_MAX_RANKS);
    print_scaling(plan);
}

static json_t *hardware_json(const pleat_hardware *h)
{
    return json_pack("{s:f, s:f, s:I, s:f, s:f, s:f, s:f, s:I, s:f, s:f}", "flops", h->flops,
                     "memory_bandwidth", h->memory_bandwidth, "memory", (json_int_t)h->memory,
                     "link_gbps", h->link_gbps, "latency_us", h->latency_us, "link_burst",
                     h->link_burst, "host_gbps", h->host_gbps, "node_ranks",
                     (json_int_t)h->node_ranks, "node_gbps", h->node_gbps, "node_latency_us",
                     h->node_latency_us);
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
                               "modelled_only", e->parallel[0] == 'p');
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
    return json_pack("{s:o, s:s, s:f, s:f, s:o, s:o}", "name", json_text(layer->name), "kind",
                     layer->kind, "parameters", layer->parameters, "forward_flops", layer->flops,
                     "bytes_sent", sent, "memory_bytes", memory);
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
    return object;
}
