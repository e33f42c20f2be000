/* Running instance and group norm. Ranks that hold other rows of the same samples add up their sums
 * for each channel, once in each direction. */
#include <math.h>

#include "base/memory.h"
#include "ops/norms/gpu_sweeps.h"
#include "ops/norms/norms.h"
#include "ops/norms/sweeps.h"

/* The channels that share their statistics. */
static int64_t group_channels(const layer *l)
{
    return l->node->op == &op_groupnorm ? l->inputs[0].c / norm_settings_of(l->node)->groups : 1;
}

/* The values of a sample that share their statistics, on all ranks. */
static int64_t population(const layer *l)
{
    return group_channels(l) * shape_pixels(l->node->share.whole);
}

/* ---- CPU ---- */

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    prepare_sweeps(l);
    l->backward_scratch += l->learns ? 2 * l->batch * l->node->shape.c : 0;
    return PLEAT_OK;
}

static void join_peers(const norm_sweeps *s)
{
    if (has_peers(s->l))
        comm_all_reduce(s->l->node->share.peers, totals_of(s, 0).first,
                        shared_sum_doubles(s->l->node->op, s->all_sets, s->channels), SUM_DOUBLES);
}

static double parameter_or(const layer_call *call, int role, int64_t channel, double otherwise)
{
    return call->params[role] ? call->params[role][channel] : otherwise;
}

static void set_group_norm(const norm_sweeps *s, int64_t sample, range channels)
{
    const channel_totals totals = totals_of(s, sample);
    const double count = (double)population(s->l);
    double sum = 0, squares = 0;
    for (int64_t c = channels.first; c < channels.end; c++) {
        sum += totals.first[c];
        squares += totals.second[c];
    }
    const double mean = sum / count, variance = squares / count - mean * mean;
    const double inverse =
        1 / sqrt((variance < 0 ? 0 : variance) + norm_settings_of(s->l->node)->epsilon);
    for (int64_t c = channels.first; c < channels.end; c++)
        set_channel_norm(s, sample, c,
                         (channel_norm){mean, inverse, parameter_or(s->call, WEIGHT, c, 1),
                                        parameter_or(s->call, BIAS, c, 0)});
}

static void set_group_gradient(const norm_sweeps *s, int64_t sample, range channels)
{
    const channel_totals totals = totals_of(s, sample);
    const double inverse = inverse_deviation(s, sample, channels.first),
                 share = -inverse / (double)population(s->l);
    double first = 0, second = 0;
    for (int64_t c = channels.first; c < channels.end; c++) {
        first += parameter_or(s->call, WEIGHT, c, 1) * totals.first[c];
        second += parameter_or(s->call, WEIGHT, c, 1) * totals.second[c];
    }
    for (int64_t c = channels.first; c < channels.end; c++)
        set_channel_gradient(s, sample, c, share * first, share * second * inverse * inverse);
}

static void for_each_group(const norm_sweeps *s,
                           void (*set)(const norm_sweeps *s, int64_t sample, range channels))
{
    const int64_t width = group_channels(s->l);
    for (int64_t sample = s->sets.first; sample < s->sets.end; sample++)
        for (int64_t c = 0; c < s->channels; c += width)
            set(s, sample, (range){c, c + width});
}

static void forward_samples(const norm_sweeps *s)
{
    sum_moments(s);
    join_peers(s);
    for_each_group(s, set_group_norm);
    if (!s->l->node->fused.gives_table)
        normalize(s);
}

/* A sample's terms of the gradients, as [role][channel]. They end the scratch. */
static float *parameter_terms(const layer *l, const layer_call *call, int64_t sample)
{
    return call->scratch + l->backward_scratch - 2 * (sample + 1) * l->node->shape.c;
}

static void backward_samples(const norm_sweeps *s)
{
    sum_gradients(s);
    for (int64_t sample = s->sets.first; s->l->learns && sample < s->sets.end; sample++) {
        const channel_totals totals = totals_of(s, sample);
        float *terms = parameter_terms(s->l, s->call, sample);
        for (int64_t c = 0; c < s->channels; c++) {
            terms[c] = (float)(totals.second[c] * inverse_deviation(s, sample, c));
            terms[s->channels + c] = (float)totals.first[c];
        }
    }
    if (!s->call->dx[0])
        return;
    join_peers(s);
    for_each_group(s, set_group_gradient);
    propagate_gradient(s);
}

typedef struct {
    norm_sweeps all;
    void (*run)(const norm_sweeps *s);
} samples_job;

static void run_one_sample(const void *shared, int64_t sample, int thread)
{
    const samples_job *job = shared;
    norm_sweeps one = job->all;
    one.sets = (range){sample, sample + 1};
    one.threads = 1;
    job->run(&one);
}

/* With enough samples, a thread takes each through both sweeps while it is in its cache. Otherwise
 * the threads take one sample after another, unless ranks have to meet in between. */
static void run_samples(const layer *l, const layer_call *call, void (*run)(const norm_sweeps *s))
{
    enum { SAMPLES_PER_THREAD = 4 };
    samples_job job = {sweeps_of(l, call), run};
    const int threads = job.all.threads;
    if (has_peers(l)) {
        run(&job.all);
    } else if (call->n % threads == 0 || call->n >= (int64_t)SAMPLES_PER_THREAD * threads ||
               job.all.parts == 1) {
        parallel_for_nearby(threads, call->n, run_one_sample, &job);
    } else {
        for (int64_t sample = 0; sample < call->n; sample++) {
            job.all.sets = (range){sample, sample + 1};
            run(&job.all);
        }
    }
}

static void forward(const layer *l, const layer_call *call)
{
    run_samples(l, call, forward_samples);
}

static void backward(const layer *l, const layer_call *call)
{
    const int64_t channels = l->node->shape.c;
    run_samples(l, call, backward_samples);
    for (int role = 0; l->learns && role < l->node->param_count; role++) {
        for (int64_t c = 0; c < channels; c++) {
            double sum = 0;
            for (int64_t sample = 0; sample < call->n; sample++)
                sum += parameter_terms(l, call, sample)[role * channels + c];
            call->grads[role][c] = (float)sum;
        }
    }
}

const op_runner groups_on_cpu = {.choose_type = keeps_its_input_type,
                                 .gradient = GRADIENT_IN_PARTS,
                                 .table_floats = norm_table_floats,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* ---- GPU. The scratch has the sums of the parts, and then each sample's totals. ---- */

static norm_params params_of(const layer *l, int64_t n)
{
    norm_params p = norm_params_of(l, n);
    p.epsilon = (float)norm_settings_of(l->node)->epsilon;
    p.group_channels = (int)group_channels(l);
    p.population = population(l);
    return p;
}

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t totals = l->batch * part_floats(l);
    plan_norm_backward(l);
    TRY(gpu_require_fp64(l->device.gpu, l->node->op->name, error));
    l->saved_floats = l->batch * STAT_ROWS * l->node->shape.c;
    l->forward_scratch = l->backward_scratch = (params_of(l, l->batch).parts + 1) * totals;
    if (has_peers(l))
        l->state = floats_alloc(totals);
    return l->state || !has_peers(l) ? PLEAT_OK : FAIL_MEMORY(error, 4 * totals, "a layer");
}

static float *add_parts_on_gpu(const layer *l, const layer_call *call, norm_params p)
{
    float *totals = call->scratch + call->n * p.parts * part_floats(l);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_totals"), finishing_grid(&p), p, call->scratch, totals);
    return totals;
}

/* A rank whose device has failed still takes part. */
static void join_peers_on_host(const layer *l, const layer_call *call, float *totals)
{
    const int64_t floats = call->n * part_floats(l);
    if (!has_peers(l))
        return;
    floats_zero(l->state, floats);
    gpu_download(l->device.gpu, l->state, totals, floats, NULL);
    comm_all_reduce(l->node->share.peers, l->state, floats / 2, SUM_DOUBLES);
    gpu_upload(l->device.gpu, totals, l->state, floats, NULL);
}

static gpu_grid grid_of_channels(const norm_params *p)
{
    return (gpu_grid){{ceil_div(p->channels.value, GROUP_THREADS), 1, p->sets}, GROUP_THREADS};
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    const norm_params p = params_of(l, call->n);
    sum_moments_on_gpu(l, call, p);
    float *totals = add_parts_on_gpu(l, call, p);
    join_peers_on_host(l, call, totals);
    GPU_LAUNCH(l->device.gpu, NORM("group_statistics"), grid_of_channels(&p), p, totals,
               call->params[WEIGHT], call->params[BIAS], call->saved);
    normalize_on_gpu(l, call, p);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    p.keeps_dy = call->more_dy || l->input_count > 1;
    sum_gradients_on_gpu(l, call, p);
    float *totals = add_parts_on_gpu(l, call, p);
    if (l->learns)
        GPU_LAUNCH(l->device.gpu, NORM("group_parameter_gradients"),
                   grid_of_threads(p.channels.value), p, totals, call->saved, call->grads[WEIGHT],
                   call->grads[BIAS]);
    if (!call->dx[0])
        return;
    join_peers_on_host(l, call, totals);
    GPU_LAUNCH(l->device.gpu, NORM("group_gradients"), grid_of_channels(&p), p, totals,
               call->params[WEIGHT], call->saved);
    propagate_gradient_on_gpu(l, call, p);
}

const op_runner groups_on_gpu = {.gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare_on_gpu,
                                 .forward = forward_on_gpu,
                                 .backward = backward_on_gpu};
