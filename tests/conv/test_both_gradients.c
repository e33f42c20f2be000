/* Plans that take both gradients at once, and plans whose x is two tensors, against fp64. */
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "reference_conv.h"
#include "support.h"

/* Some channels of a tensor, in NHWC. A filter counts as a tensor of one channel. */
typedef struct {
    int64_t n, pixels, all_channels;
    range channels;
    value_type type;
} tensor_part;

static int64_t part_values(const tensor_part *p)
{
    return p->n * p->pixels * range_size(p->channels);
}

/* Of value `i` of the part, in the whole tensor's NCDHW. */
static int64_t place_in_whole(const tensor_part *p, int64_t i)
{
    const int64_t width = max64(range_size(p->channels), 1), pixel = i / width;
    return (pixel / p->pixels * p->all_channels + p->channels.first + i % width) * p->pixels +
           pixel % p->pixels;
}

static float *part_of(const tensor_part *p, const double *whole)
{
    float *values = floats_alloc(part_values(p));
    for (int64_t i = 0; i < part_values(p); i++) {
        if (p->type == VALUES_BF16)
            ((bf16 *)values)[i] = bf16_from_float((float)whole[place_in_whole(p, i)]);
        else
            values[i] = (float)whole[place_in_whole(p, i)];
    }
    return values;
}

/* Frees `found`. */
static void check_part(const conv_plan *plan, const tensor_part *p, float *found,
                       const double *whole)
{
    double misses = 0, squares = 0;
    for (int64_t i = 0; whole && i < part_values(p); i++) {
        misses += pow(value_of(p->type, found, i) - whole[place_in_whole(p, i)], 2);
        squares += pow(whole[place_in_whole(p, i)], 2);
    }
    free(found);
    if (!(sqrt(misses) <=
          (p->type == VALUES_BF16 ? MAX_BF16_ERROR : MAX_RELATIVE_ERROR) * sqrt(squares)))
        fail_msg("%s on %s, %s of %s: error %g", plan->variant.name, plan->cpu.kernels->name,
                 conv_pass_name(plan->task.pass), geometry_format(&plan->task.geometry).chars,
                 sqrt(misses / squares));
}

/* In NCDHW and KCTRS. */
typedef struct {
    conv_geometry g;
    double *x, *w, *dy, *y, *dx, *dw;
} layer_case;

/* bf16 holds them exactly. */
static double *draw(int64_t count, rng *r)
{
    double *values = memory_zeroed(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)between(r, -128, 128) / 128;
    return values;
}

static layer_case case_of(const char *problem, rng *r)
{
    const conv_geometry g = geometry_of(problem);
    const int64_t x = g.n * geometry_x_size(&g), y = g.n * geometry_y_size(&g),
                  w = geometry_w_size(&g);
    const layer_case c = {g,          draw(x, r), draw(w, r), draw(y, r),
                          draw(y, r), draw(x, r), draw(w, r)};
    reference_conv(&g, PLEAT_FORWARD, c.x, c.w, NULL, c.y);
    reference_conv(&g, PLEAT_GRAD_INPUT, c.dx, c.w, NULL, c.dy);
    reference_conv(&g, PLEAT_GRAD_WEIGHT, c.x, c.dw, NULL, c.dy);
    return c;
}

/* Unless the task is joined, its first tensor is all of x, and the second is empty. */
static void check_plan(const layer_case *c, const conv_plan *plan, int64_t first_channels)
{
    const conv_geometry *g = &c->g;
    const conv_task *task = &plan->task;
    const tensor_part of_y = {g->n, side_pixels(y_side(g)), g->k, {0, g->k}, task->type},
                      of_w = {1, geometry_w_size(g), 1, {0, 1}, VALUES_FP32};
    tensor_part of_x[JOINED_TENSORS];
    conv_join join;
    for (int i = 0; i < JOINED_TENSORS; i++) {
        of_x[i] = (tensor_part){g->n,
                                side_pixels(x_side(g)),
                                g->c,
                                {i ? first_channels : 0, i ? g->c : first_channels},
                                task->type};
        join.channels[i] = range_size(of_x[i].channels);
        join.x[i] = part_of(&of_x[i], c->x);
        join.dx[i] = nan_floats(part_values(&of_x[i]));
    }
    float *workspace = nan_floats(conv_workspace_floats(plan)), *w = part_of(&of_w, c->w),
          *dy = part_of(&of_y, c->dy);
    conv_call call = {.n = g->n,
                      .dy = dy,
                      .w = w,
                      .y = nan_floats(part_values(&of_y)),
                      .dw = nan_floats(part_values(&of_w))};
    call.join = task->is_joined ? &join : NULL;
    call.x = task->is_joined ? NULL : join.x[0];
    call.dx = task->is_joined ? NULL : join.dx[0];
    conv_run(plan, &call, workspace);
    check_part(plan, &of_y, call.y, task->pass == PLEAT_FORWARD ? c->y : NULL);
    check_part(plan, &of_w, call.dw, gives_weight_gradient(task) ? c->dw : NULL);
    for (int i = 0; i < JOINED_TENSORS; i++) {
        check_part(plan, &of_x[i], join.dx[i], task->pass == PLEAT_GRAD_INPUT ? c->dx : NULL);
        free((float *)join.x[i]);
    }
    free(workspace);
    free(w);
    free(dy);
}

/* On each instruction set, a few of the variants that take the task as it is. */
static void check_task(const layer_case *c, conv_task task, int64_t first_channels, rng *r)
{
    enum { VARIANTS = 3 };
    static variant_list list;
    task.geometry = c->g;
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const cpu_team cpu = {.kernels = test_kernels_at(isa), .threads = 2, .workers = 3};
        list_all_variants(&task, &cpu, &list);
        int checked = 0;
        while (checked < VARIANTS && list.count > 0) {
            conv_variant *variant = &list.items[rng_below(r, list.count)];
            const conv_plan plan = conv_plan_of(&cpu, &task, &task, variant);
            *variant = list.items[--list.count];
            if (plan.needs.takes_join != task.is_joined || conv_workspace_floats(&plan) > MIB)
                continue;
            check_plan(c, &plan, first_channels);
            checked++;
        }
        assert_true(checked > 0);
    }
}

/* x is joined if `first_channels` is not 0. */
static void check_problem(const char *problem, int64_t first_channels)
{
    rng r = {7};
    const layer_case c = case_of(problem, &r);
    conv_task task = {
        .pass = PLEAT_GRAD_INPUT, .with_weight_gradient = true, .is_joined = first_channels > 0};
    check_task(&c, task, task.is_joined ? first_channels : c.g.c, &r);
    if (task.is_joined) {
        task.with_weight_gradient = false;
        for (task.pass = PLEAT_FORWARD; task.pass <= PLEAT_GRAD_WEIGHT; task.pass++)
            check_task(&c, task, first_channels, &r);
    } else {
        task.type = task.arithmetic = VALUES_BF16;
        check_task(&c, task, c.g.c, &r);
    }
    double *const arrays[] = {c.x, c.w, c.dy, c.y, c.dx, c.dw};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

static void one_run_gives_both_gradients(void **state)
{
    check_problem("n=2,c=5,d=6,h=9,w=11,k=7,t=3,r=3,s=3,pad=1", 0);
    check_problem("n=1,c=70,h=8,w=7,k=67,r=3,s=3,pad=1", 0);
    check_problem("n=3,c=3,h=31,w=190,k=2,r=3,s=3,pad=2x0", 0);
    check_problem("n=2,c=20,h=13,w=12,k=18,groups=2,r=5,s=2,pad=6x1,dilation=2x3", 0);
    check_problem("n=2,c=9,d=9,h=2,w=5,k=17,t=3,r=1,s=1,pad=1x0x0", 0);
}

static void two_tensors_stand_for_x(void **state)
{
    check_problem("n=2,c=32,d=5,h=6,w=7,k=5,t=3,r=3,s=3,pad=1", 16);
    check_problem("n=1,c=144,h=6,w=5,k=70,r=3,s=3,pad=1", 64);
    check_problem("n=2,c=48,h=9,w=10,k=3,r=3,s=3,pad=4x0,dilation=2x1", 32);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_run_gives_both_gradients),
        cmocka_unit_test(two_tensors_stand_for_x),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
