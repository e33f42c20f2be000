#include "everywhere.h"

#include "gpu_support.h"

static bool on_gpu;

bool choose_device(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        on_gpu = on_gpu || strcmp(argv[i], "device") == 0;
    return !(on_gpu && device_is_missing());
}

pleat_context *chosen_context(void)
{
    return on_gpu ? device_context() : plain_context();
}

static bool takes_lanes(const graph *g, const compute_device *d)
{
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        const op_runner *run = n->op->run[d->kind];
        if (!run || !run->takes_lanes || !run->takes_lanes(n, shapes_read_by(g, n).of))
            return false;
    }
    return device_traits(d)->takes_lane_layout;
}

static void check_both_arenas(const expectation *e, run_setup setup)
{
    for (int guarded = 0; guarded < 2; guarded++) {
        setup.memory = guarded ? GUARDED_BUFFERS : SHARED_ARENA;
        outcome o = run_trial(e->trial, &e->mode, &setup);
        check_outcome(e, &o);
        outcome_free(&o);
    }
}

static void check_device(const expectation *e, run_setup plain)
{
    run_setup lanes = plain, rounded = plain;
    lanes.layout = LAYOUT_LANES;
    rounded.arithmetic = VALUES_BF16;
    check_both_arenas(e, plain);
    if (takes_lanes(&e->trial->graph, &plain.device))
        check_both_arenas(e, lanes);
    if (!device_traits(&plain.device)->takes_bf16_tensors || e->trial->plan.input_mean != 0)
        return;
    check_both_arenas(e, rounded);
    rounded.device.cpu.kernels = without_bf16_instructions(plain.device.cpu.kernels);
    if (rounded.device.cpu.kernels != plain.device.cpu.kernels)
        check_both_arenas(e, rounded);
}

void check_everywhere(const trial *t, void (*inspect)(const net *network, void *user), void *user)
{
    run_setup setup = {chosen_context(), context_device(chosen_context()), LAYOUT_NHWC,
                       .inspect = inspect, .user = user};
    trial_mode mode;
    for (int i = 0; trial_mode_at(t, i, &mode); i++) {
        expectation e = expect(t, &mode);
        for (int isa = 0; test_kernels_at(isa) && !(on_gpu && isa > 0); isa++) {
            setup.device.cpu = (cpu_team){test_kernels_at(isa), 2, .workers = 2};
            check_device(&e, setup);
        }
        expectation_free(&e);
    }
}

void check_network(trial_plan plan)
{
    trial t;
    ASSERT_OK(trial_create(plan, &t, &last_error));
    check_everywhere(&t, NULL, NULL);
    trial_free(&t);
}
