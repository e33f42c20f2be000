/* A GPU through the public API: memory, plans, the tuner, the kernel cache, and what is refused. */
#include <stdio.h>

#include "backend/gpu/arrays.h"
#include "gpu_support.h"
#include "shell.h"

#define PROBLEM "n=3,c=4,h=12,w=9,k=8,r=3,s=3,pad=1"
enum { N = 3, X = N * 4 * 12 * 9, W = 8 * 4 * 9, Y = 2 * X, THREADS = 3 };

static pleat_status make_plan(pleat_context *context, const char *text, const char *algo,
                              pleat_conv_plan **plan)
{
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    ASSERT_OK(pleat_conv_problem_parse(text, &problem, &last_error));
    const pleat_conv_options options = {.size = sizeof options, .algo = algo};
    return pleat_conv_plan_create(context, &problem, PLEAT_FORWARD, &options, plan, &last_error);
}

static pleat_status open_context(const char *device, const char *cache, pleat_context **context)
{
    pleat_context_options options = test_options();
    options.device = device;
    options.cache_dir = cache;
    return pleat_context_create(&options, context, &last_error);
}

static conv_case forward_case(void)
{
    return case_create(&(conv_task){.geometry = geometry_of(PROBLEM)}, N, true, true, &(rng){1});
}

/* The inputs are whole numbers, so the host's direct plan gives the exact result. */
static void assert_exact(const conv_case *c, const float *y)
{
    conv_plan plan;
    ASSERT_OK(conv_plan_create(plain_context(), &plain_context()->cpu, &c->task, "direct", MIB,
                               &plan, &last_error));
    ASSERT_NEAR(case_error(c, &plan), 0, 0);
    for (int i = 0; i < Y; i++)
        ASSERT_NEAR(y[i], c->y[i], 0);
}

static void arrays_may_be_the_hosts_or_the_devices(void **state)
{
    pleat_context *context = device_context();
    pleat_conv_plan *plan;
    conv_case c = forward_case();
    static float y[Y], unused[1];
    ASSERT_OK(make_plan(context, PROBLEM, "direct-32x32", &plan));
    ASSERT_OK(pleat_conv_forward(plan, N, c.x, c.w, c.bias, y, unused, &last_error));
    assert_exact(&c, y);

    /* The result starts one float past an aligned address. */
    float *x = device_copy_of(c.x, X), *w = device_copy_of(c.w, W),
          *bias = device_copy_of(c.bias, 8), *there, *workspace;
    ASSERT_OK(pleat_device_alloc(context, Y + 1, &there, &last_error));
    ASSERT_OK(
        pleat_device_alloc(context, pleat_conv_plan_workspace(plan) / 4, &workspace, &last_error));
    const gpu_counts before = context->gpu->counts;
    ASSERT_OK(pleat_conv_forward(plan, N, x, w, bias, there + 1, workspace, &last_error));
    assert_int_equal(context->gpu->counts.uploads + context->gpu->counts.downloads,
                     before.uploads + before.downloads);
    floats_zero(y, Y);
    ASSERT_OK(pleat_device_copy(context, y, there + 1, Y, &last_error));
    assert_exact(&c, y);
    ASSERT_FAILS(pleat_conv_forward(plan, N, x, w, bias, there + 2, workspace, &last_error),
                 PLEAT_ERROR_ARGUMENT, "y has 2591 floats, but needs 2592");
    ASSERT_FAILS(pleat_device_copy(context, x, there, Y, &last_error), PLEAT_ERROR_ARGUMENT,
                 "does not fit");
    float *const arrays[] = {x, w, bias, there, workspace};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        pleat_device_free(context, arrays[i]);
    assert_int_equal(context->gpu->allocated, 0);
    pleat_conv_plan_destroy(plan);
    case_free(&c);
}

typedef struct {
    const pleat_conv_plan *plan;
    const conv_case *c;
    float (*y)[Y];
} shared_plan;

static void run_shared(const void *shared, int64_t item, int thread)
{
    const shared_plan *s = shared;
    pleat_conv_forward(s->plan, N, s->c->x, NULL, s->c->bias, s->y[item], s->y[item], NULL);
}

static void a_plan_outlives_its_context_and_serves_threads(void **state)
{
    pleat_context *context;
    pleat_conv_plan *plan, *bound;
    conv_case c = forward_case();
    static float y[4 * THREADS][Y];
    ASSERT_OK(open_context(test_device(), "", &context));
    ASSERT_OK(make_plan(context, PROBLEM, "direct-32x32", &plan));
    pleat_context_destroy(context);
    ASSERT_OK(pleat_conv_plan_with_filters(plan, c.w, &bound, &last_error));
    pleat_conv_plan_destroy(plan);
    parallel_for(THREADS, COUNT_OF(y), run_shared, &(shared_plan){bound, &c, y});
    for (int i = 0; i < COUNT_OF(y); i++)
        assert_exact(&c, y[i]);
    pleat_conv_plan_destroy(bound);
    case_free(&c);
}

static void the_tuner_measures_and_memory_is_a_limit(void **state)
{
    pleat_context *context = device_context();
    pleat_conv_plan *plan;
    context->tune_seconds = 0.1;
    context->cache_dir[0] = '\0';
    context->verbose = true;
    notices[0] = '\0';
    ASSERT_OK(make_plan(context, PROBLEM, "winograd", &plan));
    ASSERT_CONTAINS(notices, "times the winner");
    pleat_conv_plan_destroy(plan);
    context->tune_seconds = 0;
    context->verbose = false;

    const char *const large = "n=32,c=64,h=56,w=56,k=64,r=3,s=3,pad=1";
    const int64_t memory = context->gpu->facts.memory;
    context->gpu->facts.memory = 4 * MIB;
    ASSERT_OK(make_plan(context, large, "winograd", &plan));
    ASSERT_CONTAINS(notices, "trying a smaller plan");
    assert_true(pleat_conv_plan_workspace(plan) <= 4 * MIB);
    float array[1];
    ASSERT_FAILS(pleat_conv_forward(plan, 32, array, array, NULL, array, array, &last_error),
                 PLEAT_ERROR_MEMORY, "out of memory on device");
    pleat_conv_plan_destroy(plan);
    context->gpu->facts.memory = memory;
    ASSERT_OK(gpu_finish(context->gpu, &last_error));
}

/* Opens the device afresh, runs one kernel, and tells where its program came from. */
static gpu_counts fill_with_cache(void)
{
    pleat_context *context;
    float *there, value = 0;
    ASSERT_OK(open_context(test_device(), "cache", &context));
    gpu *g = context->gpu;
    g->facts.is_cpu = false;
    ASSERT_OK(gpu_alloc(g, 1, "a value", &there, &last_error));
    const walk_axis unit = {.taps = 1, .tap_step = 1, .slots = 1};
    const pack_params one = {{unit, unit, unit}, divisor_of(1), divisor_of(1),
                             divisor_of(1),      divisor_of(1), .count = 1};
    float *source;
    ASSERT_OK(gpu_alloc(g, 1, "a value", &source, &last_error));
    ASSERT_OK(gpu_upload(g, source, &(float){3}, 1, &last_error));
    GPU_LAUNCH(g, kernel_in("filters", "pack_filters"), grid_of_threads(1), one, source, there);
    ASSERT_OK(gpu_download(g, &value, there, 1, &last_error));
    ASSERT_NEAR(value, 3, 0);
    const gpu_counts counts = g->counts;
    pleat_context_destroy(context);
    return counts;
}

static void kernels_are_cached_and_damage_costs_a_compilation(void **state)
{
    assert_int_equal(fill_with_cache().compiled, 1);
    assert_int_equal(count_files("cache/kernels"), 1);
    assert_int_equal(fill_with_cache().reloaded, 1);
    succeed("for f in cache/kernels/*; do printf XY | dd of=$f bs=1 seek=99 conv=notrunc; done");
    assert_int_equal(fill_with_cache().compiled, 1);
    assert_int_equal(fill_with_cache().reloaded, 1);
}

static void a_failure_stays_with_the_device(void **state)
{
    pleat_context *context;
    float host[1], *there;
    ASSERT_OK(open_context(test_device(), "", &context));
    gpu_fill(context->gpu, host, 0, 1);
    ASSERT_FAILS(gpu_finish(context->gpu, &last_error), PLEAT_ERROR_DEVICE, "not in its memory");
    ASSERT_FAILS(pleat_device_alloc(context, 1, &there, &last_error), PLEAT_ERROR_DEVICE,
                 "not in its memory");
    pleat_context_destroy(context);
}

static void arguments_past_a_drivers_limit_are_refused(void **state)
{
    pleat_context *context;
    const char params[KIB] = {0};
    ASSERT_OK(open_context(test_device(), "", &context));
    GPU_LAUNCH(context->gpu, kernel_in("arrays", "fill"), grid_of_threads(1), params, NULL);
    ASSERT_FAILS(gpu_finish(context->gpu, &last_error), PLEAT_ERROR_DEVICE, "1 KiB of arguments");
    pleat_context_destroy(context);
}

static void what_a_device_cannot_do_is_refused(void **state)
{
    pleat_context *context;
    pleat_conv_plan *plan;
    char name[32];
    const char *driver = device_context()->gpu->driver->name;
    snprintf(name, sizeof name, "%s:99", driver);
    ASSERT_FAILS(open_context(name, "", &context), PLEAT_ERROR_UNSUPPORTED, "no such device");
    static const char *const numbers[] = {"", "-1", "0x1", "0:0", "first", "99999999999999999999"};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        snprintf(name, sizeof name, "%s:%s", driver, numbers[i]);
        ASSERT_FAILS(open_context(name, "", &context), PLEAT_ERROR_ARGUMENT, "number comes as");
    }
    ASSERT_FAILS(make_plan(device_context(), PROBLEM ",stride=2", "fft", &plan),
                 PLEAT_ERROR_UNSUPPORTED, "stride of 1");
    ASSERT_FAILS(make_plan(device_context(), "n=1,c=64,h=9000,w=9000,k=1,r=3,s=3", "direct", &plan),
                 PLEAT_ERROR_UNSUPPORTED, "under 2^30 values");
}

static void the_commands_take_a_device(void **state)
{
    setenv("DEVICE", test_device(), true);
    succeed("$P bench " PROBLEM " --device $DEVICE --algo direct-32x32 --seconds 0.01 --json");
    assert_true(number(json_object_get(result, "grad_weight"), "ms") > 0);
    succeed("$P info --seconds 0.001 --json");
    ASSERT_CONTAINS(out, device_context()->gpu->name);
    assert_int_equal(
        shell("mkdir none; OCL_ICD_VENDORS=$PWD/none OCL_ICD_FILENAMES= $P bench " PROBLEM
              " --device opencl"),
        1);
    ASSERT_CONTAINS(err, "device opencl: no OpenCL driver");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_may_be_the_hosts_or_the_devices),
        cmocka_unit_test(a_plan_outlives_its_context_and_serves_threads),
        cmocka_unit_test(the_tuner_measures_and_memory_is_a_limit),
        cmocka_unit_test(kernels_are_cached_and_damage_costs_a_compilation),
        cmocka_unit_test(a_failure_stays_with_the_device),
        cmocka_unit_test(arguments_past_a_drivers_limit_are_refused),
        cmocka_unit_test(what_a_device_cannot_do_is_refused),
        cmocka_unit_test(the_commands_take_a_device),
    };
    return device_is_missing()
               ? SKIPPED
               : cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
