#include <inttypes.h>

#include "api/api.h"
#include "backend/cpu/arrays.h"
#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "base/stop.h"
#include "base/team.h"
#include "conv/gpu/staged.h"
#include "conv/plan.h"
#include "tensor/problem.h"

struct pleat_conv_plan {
    conv_plan plan;
    float *filters; /* packed; NULL if each run is given them */
    bool reorders;  /* each run turns w from channels last, or dw to it, in the workspace */
    pleat_launcher *launcher;
    int launched_threads; /* the context's: OpenMP ends the threads that a smaller team leaves out
                           */
};

static tensor_shape filter_shape(const conv_geometry *g)
{
    return (tensor_shape){g->c / g->groups, .size = {g->planes.taps, g->rows.taps, g->cols.taps}};
}

/* They start the workspace. */
static int64_t reordered_floats(const pleat_conv_plan *plan)
{
    return plan->reorders ? round_up(geometry_w_size(&plan->plan.whole.geometry), LINE) : 0;
}

static void filters_to_channels_first(const conv_plan *plan, const float *from, float *to)
{
    const conv_geometry *g = &plan->whole.geometry;
    array_to_nchw(&plan->cpu, LAYOUT_NHWC, g->k, filter_shape(g), from, to);
}

void pleat_conv_problem_init(pleat_conv_problem *problem, size_t size)
{
    const pleat_conv_problem defaults = problem_defaults();
    sized_struct_give(problem, size, &defaults, sizeof defaults);
}

static pleat_status take_problem(const pleat_conv_problem *problem, conv_geometry *geometry,
                                 pleat_error *error)
{
    pleat_conv_problem taken = problem_defaults();
    TRY(sized_struct_take(problem, &taken, sizeof taken, "pleat_conv_problem", error));
    return geometry_from_problem(&taken, geometry, error);
}

pleat_status pleat_conv_problem_parse(const char *text, pleat_conv_problem *problem,
                                      pleat_error *error)
{
    REQUIRE(text);
    REQUIRE(problem);
    pleat_conv_problem parsed;
    TRY(sized_struct_take(problem, &parsed, sizeof parsed, "pleat_conv_problem", error));
    conv_geometry geometry;
    pleat_status status = problem_parse(text, &parsed, error);
    if (status == PLEAT_OK)
        status = geometry_from_problem(&parsed, &geometry, error);
    if (status == PLEAT_OK)
        sized_struct_give(problem, problem->size, &parsed, sizeof parsed);
    else
        error_prefix(error, "%.200s", text);
    return status;
}

/* `sizes` is [count][c]([d])[h][w], and then ones. */
static void list_sizes(int64_t count, tensor_shape shape, bool volume, int64_t sizes[5])
{
    const int64_t of_volume[] = {count, shape.c, shape.d, shape.h, shape.w},
                  of_image[] = {count, shape.c, shape.h, shape.w, 1};
    memcpy(sizes, volume ? of_volume : of_image, sizeof of_volume);
}

pleat_status pleat_conv_get_shapes(const pleat_conv_problem *problem, pleat_conv_shapes *shapes,
                                   pleat_error *error)
{
    REQUIRE(problem);
    REQUIRE(shapes);
    conv_geometry g;
    TRY(take_problem(problem, &g, error));
    const bool volume = problem_is_volume(problem);
    shapes->rank = volume ? 5 : 4;
    list_sizes(g.n, geometry_x_shape(&g), volume, problem->transposed ? shapes->y : shapes->x);
    list_sizes(g.n, geometry_y_shape(&g), volume, problem->transposed ? shapes->x : shapes->y);
    list_sizes(g.k, filter_shape(&g), volume, shapes->w);
    return PLEAT_OK;
}

pleat_status pleat_conv_output_size(const pleat_conv_problem *problem, int64_t *p, int64_t *q,
                                    pleat_error *error)
{
    REQUIRE(problem);
    REQUIRE(p);
    REQUIRE(q);
    pleat_conv_shapes shapes;
    TRY(pleat_conv_get_shapes(problem, &shapes, error));
    *p = shapes.y[shapes.rank - 2];
    *q = shapes.y[shapes.rank - 1];
    return PLEAT_OK;
}

void pleat_conv_options_init(pleat_conv_options *options, size_t size)
{
    sized_struct_give(options, size, &(pleat_conv_options){0}, sizeof *options);
}

/* Takes over the plan's filters. */
static pleat_status wrap(const pleat_conv_plan *plan, pleat_conv_plan **handle, pleat_error *error)
{
    *handle = malloc(sizeof **handle);
    if (!*handle) {
        device_free(&plan->plan.task.device, plan->filters);
        return FAIL_MEMORY(error, sizeof **handle, "a plan");
    }
    **handle = *plan;
    gpu_retain(plan->plan.task.device.gpu);
    return PLEAT_OK;
}

pleat_status pleat_conv_plan_create(pleat_context *context, const pleat_conv_problem *problem,
                                    pleat_pass pass, const pleat_conv_options *options,
                                    pleat_conv_plan **plan, pleat_error *error)
{
    REQUIRE(plan);
    *plan = NULL;
    REQUIRE(context);
    REQUIRE(problem);
    pleat_conv_options taken = {0};
    TRY(sized_struct_take(options, &taken, sizeof taken, "pleat_conv_options", error));
    if ((unsigned)pass > PLEAT_GRAD_WEIGHT || (uint64_t)taken.layout > PLEAT_NCHW)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown pass or layout");
    conv_task task = {.arithmetic = context->arithmetic,
                      .layout = taken.layout == PLEAT_NCHW ? LAYOUT_NCHW : LAYOUT_NHWC,
                      .relu = taken.relu && pass == PLEAT_FORWARD,
                      .device = context_device(context),
                      .guarded = true};
    TRY(take_problem(problem, &task.geometry, error));
    task.transposed = problem->transposed;
    task.pass = mirrored_pass(pass, task.transposed);
    if (taken.filters_channels_last && !device_traits(&task.device)->uses_host_memory)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a GPU takes no filters with channels last");
    const tensor_shape filter = filter_shape(&task.geometry);
    pleat_conv_plan made = {.plan.whole = task,
                            .reorders = taken.filters_channels_last && filter.c > 1 &&
                                        shape_pixels(filter) > 1,
                            .launcher = taken.launcher,
                            .launched_threads = context->cpu.threads};
    const int64_t limit = context->workspace_limit - float_bytes(reordered_floats(&made));
    TRY(conv_plan_create(context, &context->cpu, &task, taken.algo, max64(limit, 0), &made.plan,
                         error));
    return wrap(&made, plan, error);
}

static pleat_status pack(const pleat_conv_plan *bound, const float *w, pleat_error *error)
{
    const conv_plan *plan = &bound->plan;
    if (!device_traits(&plan->task.device)->uses_host_memory)
        return conv_pack_staged(plan, w, bound->filters, error);
    float *workspace;
    TRY(device_alloc(&plan->task.device, reordered_floats(bound) + conv_workspace_floats(plan),
                     "transforming the filters", &workspace, error));
    if (bound->reorders)
        filters_to_channels_first(plan, w, workspace);
    conv_pack(plan, bound->reorders ? workspace : w, bound->filters,
              workspace + reordered_floats(bound));
    device_free(&plan->task.device, workspace);
    return PLEAT_OK;
}

pleat_status pleat_conv_plan_with_filters(const pleat_conv_plan *plan, const float *w,
                                          pleat_conv_plan **bound, pleat_error *error)
{
    REQUIRE(bound);
    *bound = NULL;
    REQUIRE(plan);
    REQUIRE(w);
    if (plan->plan.task.pass == PLEAT_GRAD_WEIGHT)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a grad-weight plan reads no filters");
    /* A variant may need other memory when its filters are packed ahead of time. */
    conv_task whole = plan->plan.whole, task = plan->plan.task;
    whole.packed_once = task.packed_once = true;
    pleat_conv_plan copy = *plan;
    copy.plan = conv_plan_of(&plan->plan.cpu, &whole, &task, &plan->plan.variant);
    TRY(device_alloc(&task.device, conv_packed_floats(&copy.plan), "transforming the filters",
                     &copy.filters, error));
    const pleat_status status = pack(&copy, w, error);
    if (status == PLEAT_OK)
        return wrap(&copy, bound, error);
    device_free(&task.device, copy.filters);
    return status;
}

void pleat_conv_plan_destroy(pleat_conv_plan *plan)
{
    if (plan) {
        device_free(&plan->plan.task.device, plan->filters);
        gpu_release(plan->plan.task.device.gpu);
    }
    free(plan);
}

const char *pleat_conv_plan_algo(const pleat_conv_plan *plan)
{
    return plan->plan.variant.name;
}

int64_t pleat_conv_plan_workspace(const pleat_conv_plan *plan)
{
    return float_bytes(reordered_floats(plan)) + conv_workspace_bytes(&plan->plan);
}

/* The same arrays, as the mirror of a transposed convolution names them. */
static conv_call mirrored_call(const conv_call *call)
{
    conv_call mirrored = *call;
    mirrored.x = call->dy;
    mirrored.dy = call->x;
    mirrored.y = call->dx;
    mirrored.dx = call->y;
    return mirrored;
}

typedef struct {
    const pleat_conv_plan *plan;
    conv_call call;
    float *workspace;
    bool finished;
} host_run;

static void run_on_host(void *shared)
{
    const host_run *run = shared;
    const conv_plan *plan = &run->plan->plan;
    const conv_geometry *g = &plan->whole.geometry;
    conv_call call = run->call;
    if (run->plan->reorders && call.w) {
        filters_to_channels_first(plan, call.w, run->workspace);
        call.w = run->workspace;
    }
    if (run->plan->reorders && call.dw)
        call.dw = run->workspace;
    conv_run(plan, &call, run->workspace + reordered_floats(run->plan));
    if (call.dw != run->call.dw)
        array_from_nchw(&plan->cpu, LAYOUT_NHWC, g->k, filter_shape(g), call.dw, run->call.dw);
}

/* A stop jumps no further than to here, and so never out of a launcher. */
static void attempt_on_host(void *shared, int thread)
{
    host_run *run = shared;
    run->finished = stop_attempt(stop_watched_flag(), run_on_host, run);
}

static pleat_status run(const pleat_conv_plan *plan, pleat_pass pass, conv_call call,
                        void *workspace, pleat_error *error)
{
    const conv_task *task = &plan->plan.whole;
    const pleat_pass planned = mirrored_pass(task->pass, task->transposed);
    if (planned != pass)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a %s plan cannot run the %s pass",
                    conv_pass_name(planned), conv_pass_name(pass));
    if (call.n < 1 || call.n > task->geometry.n)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "n is %" PRId64 ", but the plan is for 1 to %" PRId64 " images", call.n,
                    task->geometry.n);
    if (pass != PLEAT_GRAD_WEIGHT && !call.w == !plan->filters)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s",
                    call.w ? "this plan holds its filters, so w must be NULL" : "w is NULL");
    call.packed = plan->filters;
    if (task->transposed)
        call = mirrored_call(&call);
    char *aligned = (char *)workspace + -(uintptr_t)workspace % (LINE * sizeof(float));
    if (!device_traits(&task->device)->uses_host_memory)
        return conv_run_staged(&plan->plan, &call, (float *)aligned, error);
    host_run work = {plan, call, (float *)aligned, false};
    if (plan->launcher && plan->launched_threads > 1)
        team_borrow(plan->launcher, plan->launched_threads, attempt_on_host, &work);
    else
        attempt_on_host(&work, 0);
    return work.finished ? PLEAT_OK
                         : FAIL(error, PLEAT_ERROR_STOPPED, "the convolution was stopped");
}

pleat_status pleat_conv_forward(const pleat_conv_plan *plan, int64_t n, const float *x,
                                const float *w, const float *bias, float *y, void *workspace,
                                pleat_error *error)
{
    REQUIRE(plan);
    REQUIRE(x);
    REQUIRE(y);
    REQUIRE(workspace);
    return run(plan, PLEAT_FORWARD, (conv_call){.n = n, .x = x, .w = w, .bias = bias, .y = y},
               workspace, error);
}

pleat_status pleat_conv_grad_input(const pleat_conv_plan *plan, int64_t n, const float *dy,
                                   const float *w, float *dx, void *workspace, pleat_error *error)
{
    REQUIRE(plan);
    REQUIRE(dy);
    REQUIRE(dx);
    REQUIRE(workspace);
    return run(plan, PLEAT_GRAD_INPUT, (conv_call){.n = n, .dy = dy, .w = w, .dx = dx}, workspace,
               error);
}

pleat_status pleat_conv_grad_weight(const pleat_conv_plan *plan, int64_t n, const float *x,
                                    const float *dy, float *dw, float *dbias, void *workspace,
                                    pleat_error *error)
{
    REQUIRE(plan);
    REQUIRE(x);
    REQUIRE(dy);
    REQUIRE(dw);
    REQUIRE(workspace);
    return run(plan, PLEAT_GRAD_WEIGHT,
               (conv_call){.n = n, .x = x, .dy = dy, .dw = dw, .dbias = dbias}, workspace, error);
}
