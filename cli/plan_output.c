/* A model's plan as text. */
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

figure_text gain(const model_plan *plan, const pleat_advice *advice)
{
    const pleat_step_estimate *present = plan->ways[WAY_CHOSEN];
    const figure_text memory = figure(advice->memory, "B");
    figure_text text;
    if (!present->fits)
        snprintf(text.chars, sizeof text.chars, "fits, in %.16s", memory.chars);
    else if (advice->memory > 1.1 * present->memory)
        snprintf(text.chars, sizeof text.chars, "%.3g times as fast, in %.8s", advice->speedup,
                 memory.chars);
    else
        snprintf(text.chars, sizeof text.chars, "%.3g times as fast", advice->speedup);
    return text;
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
        printf("\n%s %10s %10s", padded(layer->name, 26).chars, figure(layer->parameters, "").chars,
               figure(layer->flops, "").chars);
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
            printf(row, e->parallel, duration(e->seconds).chars, duration(e->compute_seconds).chars,
                   duration(e->exchange_seconds).chars, duration(e->gradient_seconds).chars,
                   percentage(e->efficiency).chars, figure(e->bytes_sent, "B").chars,
                   figure(e->memory, "B").chars,
                   isinf(e->exchange_gbps) ? "none would do" : bit_rate(e->exchange_gbps).chars,
                   e->fits ? "" : "  does not fit");
        else if (plan->info->layer_count > 0)
            printf("%-30s %s\n", way_names[way], plan->refusals[way].message);
    }
    printf("* to keep the exchanges under %s of the step\n",
           percentage(plan->info->exchange_share).chars);
}

static void print_stages(const model_plan *plan, const pleat_step_estimate *e)
{
    printf("%s has %" PRId64 " micro-batch%s, and its stages begin at", e->parallel,
           e->micro_batches, e->micro_batches > 1 ? "es" : "");
    for (int64_t i = 0; i < plan->info->layer_count; i++)
        if (i == 0 || e->layer_stages[i] != e->layer_stages[i - 1])
            printf("%s %s", i ? "," : "", printable(plan->info->layers[i]->name).chars);
    puts(".");
}

static void print_chosen(const model_plan *plan)
{
    const pleat_step_estimate *chosen = plan->ways[WAY_CHOSEN],
                              *staged = chosen->stages > 1 ? chosen : plan->ways[WAY_PIPELINE];
    if (staged && staged->stages > 1 && (staged == chosen || staged->stages <= 8))
        print_stages(plan, staged);
    if (plan->timelines[WAY_CHOSEN])
        printf("\nA step of %s:\n", chosen->parallel);
    print_timeline(plan->timelines[WAY_CHOSEN]);
    if (plan->advice)
        puts("\nEach of these changes would pay:");
    else
        printf("\nNo change of one setting would %s.\n", chosen->fits ? "pay" : "make it fit");
    for (const pleat_advice *a = plan->advice; a; a = a->next)
        printf("  %-46s %s%s%s\n", a->flags, gain(plan, a).chars, a->effect[0] ? "; " : "",
               a->effect);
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
        puts("A data split leaves ranks idle, since there are more than samples.");
    if (info->layer_count > 0)
        print_layers(plan);
    print_ways(plan);
    print_chosen(plan);
    printf("\nTo hide the gradients' all-reduce, a data split needs %s round a ring, or %s with\n"
           "the sum taken in the network. ",
           bit_rate(plan->ring_gbps).chars, bit_rate(plan->in_network_gbps).chars);
    if (plan->link_limit)
        printf("This link is the limit from %" PRId64 " ranks on.\n", plan->link_limit);
    else
        printf("This link is enough for %d ranks.\n", PLEAT_PLAN_MAX_RANKS);
    print_scaling(plan);
}
