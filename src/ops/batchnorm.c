/* Batch norm, then perhaps a residual sum (the layer's second input) and an activation. A layer
 * that learns uses the batch's statistics; any other uses the running ones. */
#include "ops/batchnorm.h"

#include <math.h>

#include "base/memory.h"
#include "ops/norms/gpu_sweeps.h"
#include "ops/norms/sweeps.h"
#include "ops/onnx/forms.h"
#include "ops/onnx/standardized.h"

extern const op op_batchnorm;

typedef struct {
    double epsilon, momentum;
} norm_settings;

static const setting settings[] = {
    {"eps", SETTING_REAL, SETTING_AT(norm_settings, epsilon), .usual = 1e-5},
    {"momentum", SETTING_REAL, SETTING_AT(norm_settings, momentum), .usual = 0.1},
    PARAMETER_SETTINGS,
    {0}};

static norm_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, norm_settings);
}

node batch_norm_after(int input)
{
    return node_of(&op_batchnorm, input);
}

double norm_epsilon(const node *norm)
{
    return settings_of(norm)->epsilon;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    static const char *const suffixes[] = {"weight", "bias", "running_mean", "running_var"};
    if (!(settings_of(n)->epsilon >= 0 && settings_of(n)->epsilon < INFINITY) ||
        !(settings_of(n)->momentum >= 0 && settings_of(n)->momentum <= 1))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "eps must be finite and not negative, and momentum from 0 to 1");
    for (n->param_count = 0; n->param_count < COUNT_OF(suffixes); n->param_count++)
        n->params[n->param_count] = (parameter){
            .suffix = suffixes[n->param_count],
            .rank = 1,
            .shape = {inputs[0].c},
            .start = n->param_count == NORM_WEIGHT || n->param_count == NORM_VARIANCE ? 1 : 0,
            .is_statistic = n->param_count >= NORM_MEAN};
    return PLEAT_OK;
}

static value_range result_range(const node *n, const float *weights, const value_range *inputs)
{
    const parameter *p = n->params;
    value_range all = {0};
    for (const float *c = weights; c < weights + p->size; c++) {
        const double scale =
            c[p[NORM_WEIGHT].offset] / sqrt(c[p[NORM_VARIANCE].offset] + norm_epsilon(n));
        const double shift = c[p[NORM_BIAS].offset] - scale * c[p[NORM_MEAN].offset];
        const double a = scale * inputs->low + shift, b = scale * inputs->high + shift;
        all = (value_range){fmin(all.low, fmin(a, b)), fmax(all.high, fmax(a, b))};
    }
    return all;
}

/* ---- CPU ---- */

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    prepare_sweeps(l);
    return PLEAT_OK;
}

/* Adds the other ranks' totals, and returns the number of values in each. */
static double join_peers(const norm_sweeps *s)
{
    const node *n = s->l->node;
    const int64_t doubles = shared_sum_doubles(n->op, 1, s->channels);
    double *totals = totals_of(s, 0).first;
    totals[doubles - 1] = (double)s->pixels;
    if (s->l->learns && n->share.peers)
        comm_all_reduce(n->share.peers, totals, doubles, SUM_DOUBLES);
    return totals[doubles - 1];
}

void settle_batch_norm(const norm_sweeps *s)
{
    const layer *l = s->l;
    const layer_call *call = s->call;
    const norm_settings *a = settings_of(l->node);
    const channel_totals totals = totals_of(s, 0);
    if (l->learns)
        sum_moments(s);
    const double count = l->learns ? join_peers(s) : 0;
    for (int64_t c = 0; c < s->channels; c++) {
        float *running_mean = call->params[NORM_MEAN] + c;
        float *running_variance = call->params[NORM_VARIANCE] + c;
        double mean = *running_mean, variance = *running_variance;
        if (count > 0) {
            mean = totals.first[c] / count;
            variance = totals.second[c] / count - mean * mean;
            variance = variance < 0 ? 0 : variance;
            *running_mean += (float)(a->momentum * (mean - *running_mean));
        }
        /* One value has no unbiased variance, and leaves the estimate alone. */
        if (count > 1)
            *running_variance +=
                (float)(a->momentum * (variance * count / (count - 1) - *running_variance));
        set_channel_norm(s, 0, c,
                         (channel_norm){mean, 1 / sqrt(variance + a->epsilon),
                                        call->params[NORM_WEIGHT][c], call->params[NORM_BIAS][c]});
    }
}

void settle_batch_norm_gradients(const norm_sweeps *s)
{
    const layer *l = s->l;
    const layer_call *call = s->call;
    const channel_totals totals = totals_of(s, 0);
    for (int64_t c = 0; c < s->channels && l->learns; c++) {
        call->grads[NORM_BIAS][c] = (float)totals.first[c];
        call->grads[NORM_WEIGHT][c] = (float)(totals.second[c] * inverse_deviation(s, 0, c));
    }
    if (!call->dx[0])
        return;

    const double count = join_peers(s);
    for (int64_t c = 0; c < s->channels; c++) {
        const double inverse = inverse_deviation(s, 0, c),
                     share = l->learns ? -call->params[NORM_WEIGHT][c] * inverse / count : 0;
        set_channel_gradient(s, 0, c, share * totals.first[c],
                             share * totals.second[c] * inverse * inverse);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    const norm_sweeps s = sweeps_of(l, call);
    settle_batch_norm(&s);
    normalize(&s);
}

static void backward(const layer *l, const layer_call *call)
{
    const norm_sweeps s = sweeps_of(l, call);
    sum_gradients(&s);
    settle_batch_norm_gradients(&s);
    if (call->dx[0])
        propagate_gradient(&s);
}

static const op_runner on_cpu = {.choose_type = keeps_its_input_type,
                                 .gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

static void fold_norm_on_cpu(const layer *l, const layer_call *call, float *w, float *bias)
{
    float *const *norm = call->norm_params;
    const int64_t filter = l->node->params[WEIGHT].fan_in;
    for (int64_t k = 0; k < l->node->shape.c; k++) {
        double scale = norm[NORM_WEIGHT][k],
               centred = call->params[BIAS] ? call->params[BIAS][k] : 0;
        if (has_statistics(l->node->fused.norm)) {
            scale /= sqrt(norm[NORM_VARIANCE][k] + norm_epsilon(l->node->fused.norm));
            centred -= norm[NORM_MEAN][k];
        }
        bias[k] = (float)(centred * scale + (norm[NORM_BIAS] ? norm[NORM_BIAS][k] : 0));
        l->device.cpu.kernels->scale_floats(call->params[WEIGHT] + k * filter, (float)scale, 0,
                                            w + k * filter, filter);
    }
}

/* ---- GPU. Where other ranks have the rest of the batch, the sums meet on the host. ---- */

static norm_params params_of(const layer *l, int64_t n)
{
    norm_params p = norm_params_of(l, n);
    p.parts = l->learns ? p.parts : 0;
    p.learns = l->learns;
    p.epsilon = (float)settings_of(l->node)->epsilon;
    p.momentum = (float)settings_of(l->node)->momentum;
    return p;
}

static bool sums_with_peers(const layer *l)
{
    return l->learns && has_peers(l);
}

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    plan_norm_backward(l);
    TRY(gpu_require_fp64(l->device.gpu, "batch norm", error));
    const norm_params p = params_of(l, l->batch);
    l->saved_floats = STAT_ROWS * l->node->shape.c;
    l->forward_scratch = l->backward_scratch = summing_grid(&p).groups[1] * part_floats(l);
    if (sums_with_peers(l))
        l->state = floats_alloc(l->forward_scratch + 2);
    return l->state || !sums_with_peers(l) ? PLEAT_OK
                                           : FAIL_MEMORY(error, 4 * l->forward_scratch, "a layer");
}

/* Leaves the sums of all ranks as the only part. A rank whose device has failed still takes part.
 */
static void join_peers_on_host(const layer *l, float *sums, norm_params *p)
{
    const int64_t count = part_floats(l) / 2;
    double *totals = l->state;
    floats_zero(l->state, part_floats(l));
    gpu_download(l->device.gpu, totals, sums, p->parts * part_floats(l), NULL);
    for (int64_t i = count; i < p->parts * count; i++)
        totals[i % count] += totals[i];
    totals[count] = p->pixels;
    comm_all_reduce(l->node->share.peers, totals, count + 1, SUM_DOUBLES);
    gpu_upload(l->device.gpu, sums, totals, part_floats(l), NULL);
    p->parts = 1;
    p->population = (int64_t)totals[count];
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    if (l->learns)
        sum_moments_on_gpu(l, call, p);
    if (sums_with_peers(l))
        join_peers_on_host(l, call->scratch, &p);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_statistics"), finishing_grid(&p), p, call->scratch,
               call->params[NORM_WEIGHT], call->params[NORM_BIAS], call->params[NORM_MEAN],
               call->params[NORM_VARIANCE], call->saved);
    normalize_on_gpu(l, call, p);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    p.keeps_dy = call->more_dy || l->input_count > 1;
    if (l->learns || p.keeps_dy)
        sum_gradients_on_gpu(l, call, p);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_gradients"), finishing_grid(&p), p, call->scratch,
               call->saved, l->learns ? call->grads[NORM_WEIGHT] : NULL, call->grads[NORM_BIAS]);
    if (!call->dx[0])
        return;
    if (sums_with_peers(l)) {
        join_peers_on_host(l, call->scratch, &p);
        GPU_LAUNCH(l->device.gpu, NORM("norm_gradients"), finishing_grid(&p), p, call->scratch,
                   call->saved, NULL, NULL);
    }
    propagate_gradient_on_gpu(l, call, p);
}

static const op_runner on_gpu = {.gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare_on_gpu,
                                 .forward = forward_on_gpu,
                                 .backward = backward_on_gpu};

static void fold_norm_on_gpu(const layer *l, const layer_call *call, float *w, float *bias)
{
    const int64_t weights = l->node->params[0].size;
    const fold_params p = {
        divisor_of(weights / l->node->shape.c), (int)weights,
        has_statistics(l->node->fused.norm) ? (float)norm_epsilon(l->node->fused.norm) : 0};
    float *const *norm = call->norm_params;
    GPU_LAUNCH(l->device.gpu, NORM("fold_norm"), grid_of_threads(weights), p, call->params[0],
               call->params[1], norm[NORM_WEIGHT], norm[NORM_BIAS], norm[NORM_MEAN],
               norm[NORM_VARIANCE], w, bias);
}

const float *fold_filters(const layer *l, const layer_call *call, float *room, float *bias)
{
    static void (*const fold_norm[])(const layer *, const layer_call *, float *, float *) = {
        [BACKEND_CPU] = fold_norm_on_cpu, [BACKEND_GPU] = fold_norm_on_gpu};
    if (l->node->fused.norm) {
        fold_norm[l->device.kind](l, call, room, bias);
        return room;
    }
    if (call->params[BIAS])
        device_copy(&l->device, VALUES_FP32, call->params[BIAS], bias, l->node->shape.c);
    else
        device_fill(&l->device, bias, 0, l->node->shape.c);
    return call->params[WEIGHT];
}

/* ---- ONNX ---- */

static pleat_status import_batch_norm(importer *im, pleat_error *error)
{
    if (!int_attribute(im, "spatial", 1))
        return UNSUPPORTED(error, "attribute 'spatial' must be 1");
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(&op_batchnorm, im->inputs[0]);
    settings_of(&n)->epsilon = decimal_of(float_attribute(im, "epsilon", 1e-5F));
    /* ONNX's momentum is the share of the old statistics; PyTorch's is that of the new. */
    settings_of(&n)->momentum = decimal_of(1 - decimal_of(float_attribute(im, "momentum", 0.9F)));
    return add_weighted_layer(im, &n, im->inputs[0]->shape.rank, im->inputs + 1, error);
}

static void write_batchnorm(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_float(l->w, "epsilon", (float)settings_of(l->n)->epsilon);
    write_float(l->w, "momentum", (float)(1 - settings_of(l->n)->momentum));
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){
        {"BatchNormalization", import_batch_norm, 5, 5, .attributes = BATCH_NORM_ATTRIBUTES}, {0}},
    .written_as = "BatchNormalization", .write = write_batchnorm};

const op op_batchnorm = {
    .name = "batchnorm",
    .settings = settings,
    .infer = infer,
    .backward_reads.inputs = INPUT(0),
    .split = {.by_pixels = true, .by_channels = true, .sums_over_batch = true},
    .fusion = {.is_batch_norm = true, .takes_residual = true, .activations = NORM_ACTIVATIONS},
    .cost = cost_of_norm,
    .result_range = result_range,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
