/* Choosing a plan: from the tuning cache, by measuring, or by the cost model. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/guard/guard.h"
#include "conv/nchw.h"
#include "conv/plan.h"
#include "conv/tune_cache.h"
#include "conv/tuner.h"
#include "tensor/problem.h"

/* Of the names of variants, where NCHW may be taken either way. */
#define NATIVE_ENDING "-nchw"
#define SLABS_ENDING "-slabs"

/* Whether the words of `prefix`, as cut by '-', start `name`. */
static bool starts_with_words(const char *name, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && (name[length] == '\0' || name[length] == '-');
}

typedef struct {
    pleat_context *context;
    const cpu_team *cpu;
    const conv_task *whole;
    const char *algo;
    char stem[64]; /* of algo: all but an ending that tells how NCHW is taken */
    bool natively, by_slabs;
    int64_t limit;
    bool estimates;
    bool takes_any;    /* even a variant that the guard does not approve of */
    char subject[300]; /* "PASS of PROBLEM" */

    conv_plan plans[MAX_VARIANTS]; /* the candidates that fit, cheapest first */
    int count;
    const char *refusal;     /* of the named algorithm, if it declined */
    int64_t least_workspace; /* of those that did not fit; 0 if there were none */
    bool algo_is_known;
} search;

/* A variant that is tried on slabs of two sizes keeps the cheaper, so a name tells the plan. */
static void add_candidate(search *s, const conv_plan *plan)
{
    int at = plan_has_slabs(plan) ? 0 : s->count;
    while (at < s->count && strcmp(s->plans[at].variant.name, plan->variant.name) != 0)
        at++;
    at = (int)min64(at, MAX_VARIANTS - 1);
    if (at < s->count && s->plans[at].cycles <= plan->cycles)
        return;
    s->count += at == s->count;
    for (; at > 0 && s->plans[at - 1].cycles > plan->cycles; at--)
        s->plans[at] = s->plans[at - 1];
    s->plans[at] = *plan;
}

/* A deterministic choice is made for one small team, whatever the real one. */
static cpu_team reference_team(const pleat_context *context, cpu_team team)
{
    enum { REFERENCE_THREADS = 2 };
    if (context->deterministic)
        team.threads = (int)min64(REFERENCE_THREADS, team.workers);
    return team;
}

static double reference_cycles(const pleat_context *context, const conv_plan *plan)
{
    const cpu_team team = reference_team(context, plan->cpu);
    return conv_plan_of(&team, &plan->whole, &plan->task, &plan->variant).cycles;
}

static void consider(search *s, const conv_task *task, const conv_variant *variant,
                     conv_standby *exact)
{
    const cpu_team team = reference_team(s->context, *s->cpu);
    const conv_plan plan = conv_plan_beside(&team, s->whole, task, variant, exact);
    if (!s->takes_any && !guard_approves(&plan)) {
        if (s->context->verbose)
            context_notice(s->context, "  %-28s declined: %s", variant->name,
                           has_guard(&plan)
                               ? "its rounding errors are too large for such short sums"
                               : "its errors cannot be checked here");
        return;
    }
    if (s->whole->error_limit > 0 && plan.needs.rounding.magnification > s->whole->error_limit) {
        if (s->context->verbose)
            context_notice(s->context, "  %-28s declined: later layers would magnify its errors",
                           variant->name);
        return;
    }
    const int64_t bytes = conv_workspace_bytes(&plan);
    if (bytes > s->limit) {
        s->least_workspace = s->least_workspace ? min64(s->least_workspace, bytes) : bytes;
        if (s->context->verbose)
            context_notice(s->context, "  %-28s declined: it needs %.1f MiB of workspace",
                           variant->name, (double)bytes / MIB);
        return;
    }
    add_candidate(s, &plan);
}

/* The same plan, on as many of the real threads as the limit leaves room for. */
static conv_plan for_real_team(const search *s, const conv_plan *chosen)
{
    for (cpu_team team = *s->cpu; team.threads > 0; team.threads--) {
        if (team.threads == chosen->cpu.threads)
            return *chosen;
        conv_plan plan = conv_plan_of(&team, &chosen->whole, &chosen->task, &chosen->variant);
        if (chosen->careful.variant.algorithm) {
            const conv_plan before = standby_plan(chosen, &chosen->careful),
                            careful =
                                conv_plan_of(&team, &before.whole, &before.task, &before.variant);
            plan.careful = standby_of(&careful);
        }
        if (conv_workspace_bytes(&plan) <= s->limit)
            return plan;
    }
    return *chosen;
}

/* Gives the guard the cheapest of the accurate candidates that there is room for. */
static conv_plan with_careful_standby(const search *s, const conv_plan *chosen)
{
    double least_error = INFINITY;
    for (int i = 0; i < s->count; i++)
        if (s->plans[i].needs.rounding.error > 0)
            least_error = fmin(least_error, s->plans[i].needs.rounding.error);
    conv_plan plan = *chosen;
    for (int i = 0; i < s->count; i++) {
        plan.careful = standby_of(&s->plans[i]);
        if (guard_can_use(chosen, &s->plans[i], least_error) &&
            conv_workspace_bytes(&plan) <= s->limit)
            return plan;
    }
    return *chosen;
}

static void consider_task(search *s, const conv_task *task, const char *ending)
{
    /* Why an algorithm has no loops for NCHW is of no interest where it can have slabs. */
    const bool explains = task != s->whole || !s->by_slabs;
    variant_list variants;
    conv_standby exact = {0};
    for (int i = 0; conv_algorithm_at(task, i); i++) {
        const conv_algorithm *algorithm = conv_algorithm_at(task, i);
        const bool is_named = !s->algo || starts_with_words(s->stem, algorithm->name);
        if (!is_named && !starts_with_words(algorithm->name, s->stem))
            continue;
        s->algo_is_known = true;
        const char *refusal = algorithm->declines(task);
        if (refusal && explains && s->context->verbose)
            context_notice(s->context, "  %-28s declined: %s", algorithm->name, refusal);
        /* Of the rows that a name starts with, the last is the one that it means. */
        if (explains && is_named)
            s->refusal = refusal;
        if (refusal)
            continue;
        variants.count = 0;
        algorithm->list_variants(task, s->cpu, &variants);
        for (conv_variant *v = variants.items; v < variants.items + variants.count; v++) {
            if (s->algo && !starts_with_words(v->name, s->stem))
                continue;
            const size_t length = strlen(v->name);
            snprintf(v->name + length, sizeof v->name - length, "%s", ending);
            consider(s, task, v, &exact);
        }
    }
}

static void find_candidates(search *s)
{
    s->count = 0;
    if (s->natively)
        consider_task(s, s->whole, conv_takes_slabs(s->whole) ? NATIVE_ENDING : "");
    if (!s->by_slabs)
        return;
    const conv_task usual =
                        nchw_slab_task(s->whole, min64(s->limit / 4, nchw_slab_bytes(s->whole))),
                    large = nchw_slab_task(s->whole, min64(s->limit / 4, LARGEST_SLAB_BYTES)),
                    least = nchw_slab_task(s->whole, 0);
    consider_task(s, &usual, SLABS_ENDING);
    if (nchw_buffer_floats(&large) > 2 * nchw_buffer_floats(&usual))
        consider_task(s, &large, SLABS_ENDING);
    if (s->count == 0)
        consider_task(s, &least, SLABS_ENDING);
}

static pleat_status explain_no_plan(const search *s, pleat_error *error)
{
    if (!s->algo_is_known)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "unknown algorithm '%s'; use auto, direct, winograd or fft", s->algo);
    if (s->algo && strstr(s->algo, "-bf16") && s->whole->arithmetic == VALUES_FP32)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s needs the precision bf16", s->algo);
    if (s->least_workspace)
        return FAIL(error, PLEAT_ERROR_MEMORY,
                    "%s: %s needs at least %" PRId64 " bytes of workspace, and may take %" PRId64,
                    s->subject, s->algo ? s->algo : "every algorithm", s->least_workspace,
                    s->limit);
    return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s cannot run the %s: %s",
                s->algo ? s->algo : "pleat", s->subject,
                s->refusal ? s->refusal : "it has no such variant here; verbose tuning lists them");
}

static int pick(search *s)
{
    pleat_context *context = s->context;
    if (s->count == 1 || s->estimates) {
        tuner_explain_estimates(context, s->plans, s->count);
        return 0;
    }
    const tune_key key = tune_key_of(&s->plans[0].whole, s->algo, s->limit);
    char name[sizeof s->plans[0].variant.name];
    if (tune_cache_find(context, &key, name, sizeof name)) {
        for (int i = 0; i < s->count; i++) {
            if (strcmp(s->plans[i].variant.name, name) != 0)
                continue;
            if (context->verbose)
                context_notice(context, "  %-28s chosen: it won an earlier tuning", name);
            return i;
        }
    }
    const int fastest = context->tune_seconds > 0 ? tuner_fastest(context, s->plans, s->count) : -1;
    if (fastest < 0) {
        tuner_explain_estimates(context, s->plans, s->count);
        return 0;
    }
    tune_cache_store(context, &key, s->plans[fastest].variant.name);
    return fastest;
}

static pleat_status try_workspace(const conv_plan *plan, pleat_error *error)
{
    float *trial;
    TRY(device_alloc(&plan->task.device, conv_workspace_floats(plan) + LINE, "a workspace", &trial,
                     error));
    device_free(&plan->task.device, trial);
    return PLEAT_OK;
}

static pleat_status choose(search *s, conv_plan *plan, pleat_error *error)
{
    for (pleat_status status = PLEAT_OK;;) {
        if (s->context->verbose)
            context_notice(s->context, "%s:", s->subject);
        find_candidates(s);
        if (s->count == 0 && s->algo && !s->takes_any && s->whole->guarded) {
            s->takes_any = true;
            continue;
        }
        if (s->count == 0)
            return status == PLEAT_OK ? explain_no_plan(s, error) : status;
        const conv_plan chosen = with_careful_standby(s, &s->plans[pick(s)]);
        *plan = for_real_team(s, &chosen);
        status = try_workspace(plan, error);
        s->limit = conv_workspace_bytes(plan) * 3 / 4;
        if (status != PLEAT_ERROR_MEMORY || s->limit == 0)
            return status;
        context_notice(s->context,
                       "%s: no memory for the %.1f MiB that %s needs; trying a smaller plan",
                       s->subject, (double)conv_workspace_bytes(plan) / MIB, plan->variant.name);
    }
}

static void read_algo(search *s)
{
    s->natively = true;
    s->by_slabs = conv_takes_slabs(s->whole);
    snprintf(s->stem, sizeof s->stem, "%s", s->algo ? s->algo : "");
    char *ending = s->by_slabs ? strrchr(s->stem, '-') : NULL;
    if (!ending)
        return;
    s->natively = strcmp(ending, SLABS_ENDING) != 0;
    s->by_slabs = strcmp(ending, NATIVE_ENDING) != 0;
    if (!s->natively || !s->by_slabs)
        *ending = '\0';
}

static pleat_status create(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                           const char *algo, int64_t limit, bool estimates, conv_plan *plan,
                           pleat_error *error)
{
    search *s = calloc(1, sizeof *s);
    if (!s)
        return FAIL_MEMORY(error, sizeof *s, "planning a convolution");
    s->context = context;
    s->cpu = cpu;
    s->whole = task;
    s->algo = algo && strcmp(algo, "auto") != 0 ? algo : NULL;
    read_algo(s);
    s->limit = limit;
    s->estimates = estimates;
    snprintf(s->subject, sizeof s->subject, "%s pass of %s",
             task->with_weight_gradient
                 ? "backward"
                 : conv_pass_name(mirrored_pass(task->pass, task->transposed)),
             geometry_format_as(&task->geometry, task->transposed).chars);
    const pleat_status status = choose(s, plan, error);
    free(s);
    return status;
}

pleat_status conv_plan_create(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                              const char *algo, int64_t limit, conv_plan *plan, pleat_error *error)
{
    return create(context, cpu, task, algo, limit, context->deterministic, plan, error);
}

pleat_status conv_plan_estimate(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                                const char *algo, int64_t limit, conv_plan *plan,
                                pleat_error *error)
{
    return create(context, cpu, task, algo, limit, true, plan, error);
}

bool conv_plan_both_gradients(pleat_context *context, const conv_plan *grad_input,
                              const conv_plan *grad_weight, int64_t limit, conv_plan *plan)
{
    conv_task task = grad_input->whole;
    task.with_weight_gradient = true;
    const conv_algorithm *row = conv_algorithm_at(&task, 0);
    if (!row || row->declines(&task) ||
        conv_plan_estimate(context, &task.device.cpu, &task, NULL, limit, plan, NULL) != PLEAT_OK)
        return false;
    return reference_cycles(context, plan) <
           reference_cycles(context, grad_input) + reference_cycles(context, grad_weight);
}

bool conv_plan_named(const cpu_team *cpu, const conv_task *task, const char *name, int64_t limit,
                     conv_plan *plan)
{
    variant_list variants = {0};
    for (int i = 0; conv_algorithm_at(task, i); i++)
        if (!conv_algorithm_at(task, i)->declines(task))
            conv_algorithm_at(task, i)->list_variants(task, cpu, &variants);
    for (int i = 0; i < variants.count; i++) {
        if (strcmp(variants.items[i].name, name) == 0) {
            *plan = conv_plan_of(cpu, task, task, &variants.items[i]);
            return conv_workspace_bytes(plan) <= limit;
        }
    }
    return false;
}
