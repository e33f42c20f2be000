/* Convolution through the public API: errors, limits, threads and tuning. */
#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define SMALL "n=4,c=24,h=20,w=20,k=32,r=3,s=3,pad=1"

static pleat_status try_plan(const pleat_context_options *settings, const char *text,
                             pleat_pass pass, pleat_layout layout, const char *algo,
                             pleat_conv_plan **plan)
{
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    TRY(pleat_conv_problem_parse(text, &problem, &last_error));
    pleat_context *context;
    TRY(pleat_context_create(settings, &context, &last_error));
    const pleat_conv_options options = {.size = sizeof options, .layout = layout, .algo = algo};
    const pleat_status status =
        pleat_conv_plan_create(context, &problem, pass, &options, plan, &last_error);
    pleat_context_destroy(context);
    return status;
}

static pleat_status try_forward(const char *text, const char *algo, pleat_conv_plan **plan)
{
    const pleat_context_options settings = test_options();
    return try_plan(&settings, text, PLEAT_FORWARD, PLEAT_NHWC, algo, plan);
}

static void bad_problems_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"n=1,c=1,h=2,w=2,k=1,r=3,s=3,stride=2", "spans 3 rows, but the padded input has only 2"},
        {"n=1,c=1,h=8,w=8,k=1,r=3", "s is missing"},
        {"n=1,c=1,h=8,w=8,k=1,r=3,s=3,q=2", "'q' is not one of"},
        {"n=1,n=1,c=1,h=8,w=8,k=1,r=3,s=3", "n is given twice"},
        {"n=0,c=1,h=8,w=8,k=1,r=3,s=3", "n is 0"},
        {"n=-1,c=1,h=8,w=8,k=1,r=3,s=3", "whole number"},
        {"n=99999999999999999999,c=1,h=8,w=8,k=1,r=3,s=3", "under 2^31"},
        {"n=1,c=1,h=8,w=8,k=1,r=3,s=3,pad=1x1x1", "top, left, bottom, right"},
        {"n=1,c=6,h=8,w=8,k=4,r=3,s=3,groups=4", "must divide"},
        {"n=2000000000,c=2000000000,h=2000000000,w=8,k=1,r=3,s=3", "too large"},
    };
    pleat_conv_plan *plan;
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(try_forward(cases[i][0], NULL, &plan), PLEAT_ERROR_ARGUMENT, cases[i][1]);
}

static void the_text_of_a_problem_round_trips(void **state)
{
    const char *const texts[] = {
        SMALL, "n=1,c=4,h=9,w=6,k=2,r=3,s=2,stride=2x1,pad=0x1x3x2,dilation=1x2,groups=2"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        const conv_geometry g = geometry_of(texts[i]),
                            again = geometry_of(geometry_format(&g).chars);
        assert_memory_equal(&g, &again, sizeof g);
    }
}

static void a_forced_algorithm_is_used_or_refused(void **state)
{
    pleat_conv_plan *plan;
    const char *const algos[] = {"direct", "winograd", "winograd-f2", "fft", "fft-32"};
    for (int i = 0; i < COUNT_OF(algos); i++) {
        ASSERT_OK(try_forward(SMALL, algos[i], &plan));
        assert_memory_equal(pleat_conv_plan_algo(plan), algos[i], strlen(algos[i]));
        pleat_conv_plan_destroy(plan);
    }
    ASSERT_FAILS(try_forward(SMALL ",stride=3", "winograd", &plan), PLEAT_ERROR_UNSUPPORTED,
                 "larger than the stride");
    ASSERT_FAILS(try_forward(SMALL ",dilation=2", "winograd-rows", &plan), PLEAT_ERROR_UNSUPPORTED,
                 "dilation of 1");
    ASSERT_FAILS(try_forward(SMALL, "fft-3", &plan), PLEAT_ERROR_UNSUPPORTED, "no such variant");
    ASSERT_FAILS(try_forward(SMALL ",stride=2", "fft-phases-3", &plan), PLEAT_ERROR_UNSUPPORTED,
                 "no such variant");
    ASSERT_FAILS(try_forward(SMALL, "fft-bf16", &plan), PLEAT_ERROR_UNSUPPORTED,
                 "needs the precision bf16");
    ASSERT_FAILS(try_forward(SMALL, "wino", &plan), PLEAT_ERROR_ARGUMENT, "unknown algorithm");
}

static void a_struct_of_another_size_is_refused(void **state)
{
    struct {
        pleat_context_options known;
        int64_t added;
    } options;
    const size_t sizes[] = {sizeof(void *), offsetof(pleat_context_options, user), sizeof options};
    pleat_context *context;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        memset(&options, 0xff, sizeof options);
        pleat_context_options_init(&options.known, sizes[i]);
        for (size_t at = sizes[i]; at < sizeof options; at++)
            assert_int_equal(((const uint8_t *)&options)[at], 0xff);
        ASSERT_FAILS(pleat_context_create(&options.known, &context, &last_error),
                     PLEAT_ERROR_ARGUMENT, "rebuild with this release's headers");
    }
    ASSERT_FAILS(pleat_context_create(&(pleat_context_options){0}, &context, &last_error),
                 PLEAT_ERROR_ARGUMENT, "pleat_context_options_init");
}

enum { X_FLOATS = 4 * 24 * 400, Y_FLOATS = 4 * 32 * 400, W_FLOATS = 32 * 24 * 9 };

typedef struct {
    const pleat_conv_plan *plan;
    const float *x, *w;
    float y[Y_FLOATS];
} forward_run;

static void *run_forward(void *argument)
{
    forward_run *run = argument;
    char *workspace = malloc((size_t)pleat_conv_plan_workspace(run->plan) + 1);
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < 5 && status == PLEAT_OK; i++)
        status =
            pleat_conv_forward(run->plan, 4, run->x, run->w, NULL, run->y, workspace + 1, NULL);
    free(workspace);
    return status == PLEAT_OK ? run : NULL;
}

static void threads_share_a_plan_that_holds_its_filters(void **state)
{
    rng r = {1};
    float *x = random_floats(X_FLOATS, &r), *w = random_floats(W_FLOATS, &r);
    static forward_run alone, together[4];
    const char *const algos[] = {"direct", "direct-lanes", "winograd", "fft"};
    for (int i = 0; i < COUNT_OF(algos); i++) {
        pleat_conv_plan *plan, *bound;
        ASSERT_OK(try_forward(SMALL, algos[i], &plan));
        ASSERT_OK(pleat_conv_plan_with_filters(plan, w, &bound, &last_error));
        alone = (forward_run){plan, x, w, {0}};
        assert_non_null(run_forward(&alone));
        pthread_t threads[COUNT_OF(together)];
        for (int j = 0; j < COUNT_OF(together); j++) {
            together[j] = (forward_run){j % 2 ? bound : plan, x, j % 2 ? NULL : w, {0}};
            assert_int_equal(pthread_create(&threads[j], NULL, run_forward, &together[j]), 0);
        }
        for (int j = 0; j < COUNT_OF(together); j++) {
            pthread_join(threads[j], NULL);
            assert_memory_equal(together[j].y, alone.y, sizeof alone.y);
        }
        ASSERT_FAILS(pleat_conv_forward(bound, 4, x, w, NULL, alone.y, x, &last_error),
                     PLEAT_ERROR_ARGUMENT, "must be NULL");
        ASSERT_FAILS(pleat_conv_forward(plan, 5, x, w, NULL, alone.y, x, &last_error),
                     PLEAT_ERROR_ARGUMENT, "1 to 4 images");
        ASSERT_FAILS(pleat_conv_grad_input(plan, 4, alone.y, w, x, x, &last_error),
                     PLEAT_ERROR_ARGUMENT, "cannot run the grad-input");
        pleat_conv_plan_destroy(plan);
        pleat_conv_plan_destroy(bound);
    }
    free(x);
    free(w);
}

static int launches;

/* A launcher whose helper comes late, when the work may be over. */
typedef struct {
    void (*work)(void *shared);
    void *shared;
} launch;

static void *help_launch(void *argument)
{
    const launch *l = argument;
    usleep(launches % 2 ? 0 : 5000);
    l->work(l->shared);
    return NULL;
}

static void launch_with_one_helper(void (*work)(void *), void *shared, unsigned threads,
                                   unsigned flags)
{
    pthread_t helper;
    launch l = {work, shared};
    launches++;
    assert_int_equal(threads, 3);
    assert_int_equal(pthread_create(&helper, NULL, help_launch, &l), 0);
    work(shared);
    pthread_join(helper, NULL);
}

static pleat_conv_plan *small_plan(pleat_pass pass, pleat_conv_options options)
{
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    ASSERT_OK(pleat_conv_problem_parse(SMALL, &problem, &last_error));
    pleat_context *context = test_context(3, false);
    pleat_conv_plan *plan;
    options.size = sizeof options;
    ASSERT_OK(pleat_conv_plan_create(context, &problem, pass, &options, &plan, &last_error));
    pleat_context_destroy(context);
    return plan;
}

static void borrowed_threads_and_filters_with_channels_last_give_the_same_bits(void **state)
{
    rng r = {1};
    float *x = random_floats(X_FLOATS, &r), *w = random_floats(W_FLOATS, &r);
    static float last[W_FLOATS];
    for (int i = 0; i < W_FLOATS; i++)
        last[i / (24 * 9) * (24 * 9) + i % 9 * 24 + i / 9 % 24] = w[i];
    pleat_conv_plan *plans[] = {
        small_plan(PLEAT_FORWARD, (pleat_conv_options){0}),
        small_plan(PLEAT_FORWARD, (pleat_conv_options){.filters_channels_last = 1,
                                                       .launcher = launch_with_one_helper}),
        NULL};
    ASSERT_OK(pleat_conv_plan_with_filters(plans[1], last, &plans[2], &last_error));
    static forward_run runs[3];
    for (int i = 0; i < 3; i++) {
        runs[i] = (forward_run){plans[i], x, (const float *[]){w, last, NULL}[i], {0}};
        assert_non_null(run_forward(&runs[i]));
        assert_memory_equal(runs[i].y, runs[0].y, sizeof runs[0].y);
        assert_int_equal(launches, 5 * i);
        pleat_conv_plan_destroy(plans[i]);
    }
    free(x);
    free(w);
}

/* Denormals are slow, so they count as zero inside pleat, and only there. */
static void denormal_weights_are_flushed_and_the_callers_mode_is_kept(void **state)
{
    static float x[X_FLOATS], w[W_FLOATS];
    static forward_run run = {.x = x, .w = w};
    for (int i = 0; i < X_FLOATS; i++)
        x[i] = 1e20F;
    for (int i = 0; i < W_FLOATS; i++)
        w[i] = 1e-42F;
    pleat_conv_plan *plan;
    ASSERT_OK(try_forward(SMALL, "direct", &plan));
    run.plan = plan;
    assert_non_null(run_forward(&run));
    for (int i = 0; i < Y_FLOATS; i++)
        assert_true(run.y[i] == 0);
    int kept = 0;
#pragma omp parallel num_threads(2) reduction(+ : kept)
    kept += *(volatile float *)w * 1e20F > 0;
    assert_int_equal(kept, 2);
    pleat_conv_plan_destroy(plan);
}

static int64_t workspace_of(const pleat_context_options *settings, const char *text,
                            pleat_pass pass, pleat_layout layout, const char *algo)
{
    pleat_conv_plan *plan = NULL;
    ASSERT_OK(try_plan(settings, text, pass, layout, algo, &plan));
    const int64_t bytes = pleat_conv_plan_workspace(plan);
    pleat_conv_plan_destroy(plan);
    return bytes;
}

static void workspace_stays_within_the_limit_as_problems_grow(void **state)
{
    const char *const problems[] = {
        "n=8,c=32,h=100,w=100,k=32,r=3,s=3", "n=8000,c=32,h=100,w=100,k=32,r=3,s=3",
        "n=1,c=32,h=20000,w=2802,k=32,r=3,s=3", "n=1,c=32,h=3,w=9000000,k=32,r=3,s=3"};
    const char *const algos[] = {NULL, "direct", "winograd", "fft"};
    pleat_context_options settings = test_options();
    settings.workspace_limit = 24 * MIB;
    for (int i = 0; i < COUNT_OF(problems) * COUNT_OF(algos); i++)
        for (int j = 0; j < 6; j++)
            assert_true(workspace_of(&settings, problems[i / 4], (pleat_pass)(j / 2),
                                     (pleat_layout)(j % 2),
                                     algos[i % 4]) <= settings.workspace_limit);
}

static void a_tight_limit_takes_the_next_plan_that_fits(void **state)
{
    const char *problem = "n=16,c=64,h=32,w=32,k=64,r=9,s=9";
    pleat_context_options settings = test_options();
    assert_true(workspace_of(&settings, problem, PLEAT_FORWARD, PLEAT_NHWC, NULL) > 2 * MIB);
    settings.workspace_limit = 2 * MIB;
    assert_true(workspace_of(&settings, problem, PLEAT_FORWARD, PLEAT_NHWC, NULL) <= 2 * MIB);
    pleat_conv_plan *plan;
    ASSERT_FAILS(try_plan(&settings, problem, PLEAT_FORWARD, PLEAT_NHWC, "fft", &plan),
                 PLEAT_ERROR_MEMORY, "needs at least");
}

static void a_failed_allocation_takes_the_next_plan_that_fits(void **state)
{
#ifdef __SANITIZE_ADDRESS__
    print_message("skipped: AddressSanitizer cannot run under a limit on address space\n");
    skip();
#endif
    const char *problem = "n=256,c=256,h=32,w=32,k=256,r=9,s=9";
    const pleat_context_options settings = test_options();
    assert_true(workspace_of(&settings, problem, PLEAT_FORWARD, PLEAT_NHWC, NULL) > 64 * MIB);
    char pages[64];
    FILE *usage = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(pages, sizeof pages, usage));
    fclose(usage);
    struct rlimit old;
    getrlimit(RLIMIT_AS, &old);
    setrlimit(RLIMIT_AS,
              &(struct rlimit){(rlim_t)(strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + 48 * MIB),
                               old.rlim_max});
    pleat_conv_plan *plan;
    const pleat_status status =
        try_plan(&settings, problem, PLEAT_FORWARD, PLEAT_NHWC, NULL, &plan);
    setrlimit(RLIMIT_AS, &old);
    ASSERT_OK(status);
    assert_true(pleat_conv_plan_workspace(plan) <= 64 * MIB);
    ASSERT_CONTAINS(notices, "trying a smaller plan");
    pleat_conv_plan_destroy(plan);
}

/* An unrolled copy of this input would have more than 2^31 entries. */
static void one_huge_image(void **state)
{
    enum { CHANNELS = 32, SIZE = 2802, OUT = 2800 };
    pleat_conv_plan *plan;
    ASSERT_OK(try_forward("n=1,c=32,h=2802,w=2802,k=4,r=3,s=3", NULL, &plan));
    assert_true(pleat_conv_plan_workspace(plan) < 32 * MIB);
    rng r = {2};
    float *x = random_floats((int64_t)SIZE * SIZE * CHANNELS, &r),
          *w = random_floats((int64_t)4 * CHANNELS * 9, &r);
    float *y = floats_alloc((int64_t)OUT * OUT * 4);
    void *workspace = pleat_alloc(pleat_conv_plan_workspace(plan));
    ASSERT_OK(pleat_conv_forward(plan, 1, x, w, NULL, y, workspace, &last_error));
    for (int64_t pixel = (int64_t)OUT * OUT - 1; pixel >= 0; pixel -= 4999) {
        double sum = 0;
        for (int64_t c = 0, k = pixel % 4; c < CHANNELS; c++)
            for (int64_t tap = 0; tap < 9; tap++)
                sum +=
                    (double)
                        x[((pixel / OUT + tap / 3) * SIZE + pixel % OUT + tap % 3) * CHANNELS + c] *
                    w[(k * CHANNELS + c) * 9 + tap];
        ASSERT_NEAR(y[pixel * 4 + pixel % 4], sum, 1e-3);
    }
    free(x);
    free(w);
    free(y);
    free(workspace);
    pleat_conv_plan_destroy(plan);
}

/* Plans with a cache folder and verbose notices, and returns those. */
static const char *tune(const char *folder, int threads, double seconds, bool deterministic)
{
    pleat_context_options settings = test_options();
    settings.cache_dir = folder;
    settings.threads = threads;
    settings.deterministic = deterministic;
    settings.tune_seconds = seconds;
    settings.verbose = 1;
    workspace_of(&settings, SMALL, PLEAT_FORWARD, PLEAT_NHWC, NULL);
    return notices;
}

static void tuning_is_remembered_for_its_key_alone(void **state)
{
    ASSERT_CONTAINS(tune("deep/cache", 1, 0.03, false), "times the winner");
    ASSERT_CONTAINS(notices, "not measured: estimated at");
    ASSERT_CONTAINS(tune("deep/cache", 1, 0.03, false), "won an earlier tuning");
    ASSERT_CONTAINS(tune("deep/cache", 2, 0.03, false), "times the winner");
    ASSERT_CONTAINS(tune("deep/cache", 1, 0.03, true), "the cost model's cheapest");
    ASSERT_CONTAINS(tune("deep/cache", 1, 0.06, false), "times the winner");
    ASSERT_CONTAINS(tune("deep/cache", 1, 0, false), "won an earlier tuning");
    assert_int_equal(count_files("deep/cache"), 2);
    write_file("a-file", "", 0);
    ASSERT_CONTAINS(tune("a-file/cache", 1, 0.03, false), "tuning results are not kept");
}

static void a_damaged_cache_is_ignored_and_mended(void **state)
{
    tune("damaged", 1, 0.03, false);
    char path[300] = "";
    DIR *folder = opendir("damaged");
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            snprintf(path, sizeof path, "damaged/%s", entry->d_name);
    closedir(folder);
    size_t size;
    char *good = read_file(path, &size);
    for (int damage = 0; damage < 4; damage++) {
        const size_t at = (size_t[]){0, 0, 30, size - 2}[damage];
        good[at] ^= 0x40;
        write_file(path, good, damage == 0 ? size / 2 : size);
        good[at] ^= 0x40;
        ASSERT_CONTAINS(tune("damaged", 1, 0.03, false), "times the winner");
        ASSERT_CONTAINS(tune("damaged", 1, 0.03, false), "won an earlier tuning");
    }
    free(good);
}

static void processes_share_a_cache(void **state)
{
    enum { PROCESSES = 4 };
    for (int i = 0; i < PROCESSES; i++)
        if (fork() == 0)
            _exit(strstr(tune("shared", 1, 0.03, false), "not kept") != NULL);
    for (int i = 0, status; i < PROCESSES; i++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_int_equal(count_files("shared"), 1);
    ASSERT_CONTAINS(tune("shared", 1, 0.03, false), "won an earlier tuning");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_problems_are_refused_by_name),
        cmocka_unit_test(the_text_of_a_problem_round_trips),
        cmocka_unit_test(a_forced_algorithm_is_used_or_refused),
        cmocka_unit_test(a_struct_of_another_size_is_refused),
        cmocka_unit_test(a_failed_allocation_takes_the_next_plan_that_fits),
        cmocka_unit_test(threads_share_a_plan_that_holds_its_filters),
        cmocka_unit_test(borrowed_threads_and_filters_with_channels_last_give_the_same_bits),
        cmocka_unit_test(denormal_weights_are_flushed_and_the_callers_mode_is_kept),
        cmocka_unit_test(workspace_stays_within_the_limit_as_problems_grow),
        cmocka_unit_test(a_tight_limit_takes_the_next_plan_that_fits),
        cmocka_unit_test(one_huge_image),
        cmocka_unit_test(tuning_is_remembered_for_its_key_alone),
        cmocka_unit_test(a_damaged_cache_is_ignored_and_mended),
        cmocka_unit_test(processes_share_a_cache),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
