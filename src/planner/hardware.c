#include "planner/hardware.h"

#include "base/arith.h"

pleat_status check_figure(const char *name, double value, double least, double most,
                          pleat_error *error)
{
    if (value == 0 || (value >= least && value <= most))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is %g, but must be from %.10g to %.10g", name,
                value, least, most);
}

/* The limits are far past any machine, and keep every product of figures finite. */
pleat_status hardware_check(const pleat_hardware *h, pleat_error *error)
{
    const struct {
        const char *name;
        double value, least, most;
    } figures[] = {
        {"flops", h->flops, 1, 1e30},
        {"efficiency", h->efficiency, 1e-6, 1},
        {"the memory bandwidth", h->memory_bandwidth, 1, 1e30},
        {"memory", (double)h->memory, 1, 1e19},
        {"the link's gbps", h->link_gbps, 1e-9, 1e15},
        {"the link's gbps one way", h->one_way_gbps, 1e-9, 1e15},
        {"the link's latency", h->latency_us, 1e-9, 1e12},
        {"the link's burst", h->link_burst, 0, 1e15},
        {"the host's gbps", h->host_gbps, 1e-9, 1e15},
        {"the number of ranks in a node", (double)h->node_ranks, 1, PLEAT_PLAN_MAX_RANKS},
        {"the node's gbps", h->node_gbps, 1e-9, 1e15},
        {"the node's latency", h->node_latency_us, 1e-9, 1e12},
    };
    for (int i = 0; i < COUNT_OF(figures); i++)
        TRY(check_figure(figures[i].name, figures[i].value, figures[i].least, figures[i].most,
                         error));
    return PLEAT_OK;
}

static double given_or(double value, double otherwise)
{
    return value != 0 ? value : otherwise;
}

pleat_hardware hardware_completed(const cpu_team *cpu, pleat_hardware h)
{
    /* Many cores split the widest vectors in two. */
    const double lanes_a_cycle = (double)min64(2 * cpu->kernels->lanes, 16), hertz = 3e9;
    h.runs_pleat = h.runs_pleat || h.flops == 0;
    h.flops = given_or(h.flops, 2 * lanes_a_cycle * hertz * cpu->threads);
    h.memory_bandwidth = given_or(h.memory_bandwidth, h.flops / 8);
    h.link_gbps = given_or(h.link_gbps, 25);
    h.one_way_gbps = given_or(h.one_way_gbps, h.link_gbps);
    h.latency_us = given_or(h.latency_us, 5);
    h.node_ranks = max64(h.node_ranks, 1);
    h.node_gbps = given_or(h.node_gbps, 100);
    h.node_latency_us = given_or(h.node_latency_us, 1);
    return h;
}
