#include "harness.h"

#include <math.h>

#include "failing_heap.h"

void destroy(made_things *made)
{
    pleat_free(made->workspace);
    pleat_free(made->tensor.values);
    pleat_free(made->traffic);
    for (int i = 0; i < COUNT_OF(made->estimates); i++)
        pleat_free(made->estimates[i]);
    pleat_free(made->score);
    pleat_planner_destroy(made->planner);
    pleat_filter_bank_destroy(made->bank);
    pleat_predictor_destroy(made->predictor);
    pleat_model_destroy(made->model);
    pleat_network_destroy(made->network);
    pleat_dataset_destroy(made->data);
    for (int i = 0; i < COUNT_OF(made->plans); i++)
        pleat_conv_plan_destroy(made->plans[i]);
    pleat_context_destroy(made->context);
}

void digest_floats(made_things *made, const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        made->digest += values[i] * (double)(1 + i % 7);
}

void digest_text(made_things *made, const char *text)
{
    for (int i = 0; text[i]; i++)
        made->digest += text[i] * (1 + i % 7);
}

typedef struct {
    pleat_status status;
    double digest;
    heap_report heap;
    int files, left_open;
} outcome;

pleat_context_options context_options;
static int faults; /* in the test in hand */

static outcome attempt(job *run, const char *what, int64_t refuse)
{
    made_things made = {0};
    last_error = (pleat_error){0};
    const int open_files = count_files("/proc/self/fd");
    heap_watch(refuse);
    pleat_status status = pleat_context_create(&context_options, &made.context, &last_error);
    if (status == PLEAT_OK)
        status = run(&made, what, &last_error);
    destroy(&made);
    const heap_report heap = heap_end_watch();
    return (outcome){status, made.digest, heap, count_files("."),
                     count_files("/proc/self/fd") - open_files};
}

static const char *fault_of(const outcome *got, const outcome *usual)
{
    /* libzip 1.7 loses a block of its own when it cannot stack a layer on a member. */
    if (got->heap.leaks > (got->heap.refused_to && strstr(got->heap.refused_to, "libzip")))
        return "it leaks memory";
    if (got->files != usual->files || got->left_open > 0)
        return "it leaves a file behind, or open";
    /* When a workspace is refused, another algorithm takes over, which rounds differently. */
    const char *precision = context_options.precision;
    const double tolerance = precision && strcmp(precision, "bf16") == 0 ? 1e-2 : 1e-4;
    if (got->status == PLEAT_OK)
        return fabs(got->digest - usual->digest) <= tolerance * fabs(usual->digest)
                   ? NULL
                   : "it gives another result";
    if (got->status != PLEAT_ERROR_MEMORY || last_error.status != got->status ||
        !strstr(last_error.message, "memory"))
        return "it blames something else";
    return NULL;
}

void refuse_each(job *run, const char *what)
{
    /* The first run also makes what libraries keep for good. */
    ASSERT_OK(attempt(run, what, 0).status);
    const outcome usual = attempt(run, what, 0);
    assert_int_equal(usual.heap.leaks, 0);
    int64_t failures = 0;
    for (int64_t refuse = 1; refuse <= usual.heap.allocations; refuse++) {
        const outcome got = attempt(run, what, refuse);
        const char *fault = fault_of(&got, &usual);
        failures += got.status != PLEAT_OK;
        if (fault) {
            faults++;
            print_error("%s, without allocation %d, by %s: %s: %s\n", what, (int)refuse,
                        got.heap.refused_to, fault, last_error.message);
            heap_print_places();
        }
    }
    print_message("%s: %d allocations, %d of them needed\n", what, (int)usual.heap.allocations,
                  (int)failures);
    assert_true(failures > 3); /* more than the context's own */
}

int reset_options(void **state)
{
    context_options = test_options();
    context_options.threads = 1;
    context_options.notice = NULL;
    faults = 0;
    return 0;
}

int check_faults(void **state)
{
    return faults;
}
