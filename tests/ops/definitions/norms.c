#include "definition.h"

/* The values that share their statistics: some channels, of one pixel or of all. */
typedef struct {
    range channels, pixels;
} norm_set;

static double *value_in(fp64_tensor t, int64_t n, int64_t c, int64_t pixel)
{
    return at(t, (position){.n = n, .c = c}) + pixel;
}

static double moment(fp64_tensor x, int64_t n, norm_set set, double origin, bool squared)
{
    double sum = 0;
    for (int64_t c = set.channels.first; c < set.channels.end; c++) {
        for (int64_t i = set.pixels.first; i < set.pixels.end; i++) {
            const double distance = *value_in(x, n, c, i) - origin;
            sum += squared ? distance * distance : distance;
        }
    }
    return sum / (double)(range_size(set.channels) * range_size(set.pixels));
}

static void normalize(const op_call *call, norm_set set, bool center, double eps)
{
    const fp64_tensor x = call->x[0];
    const double *weight = call->params[WEIGHT], *bias = call->params[BIAS];
    for (int64_t n = 0; n < x.n; n++) {
        const double mean = center ? moment(x, n, set, 0, false) : 0,
                     deviation = sqrt(moment(x, n, set, mean, true) + eps);
        for (int64_t c = set.channels.first; c < set.channels.end; c++)
            for (int64_t i = set.pixels.first; i < set.pixels.end; i++)
                *value_in(call->y, n, c, i) =
                    (*value_in(x, n, c, i) - mean) / deviation * (weight ? weight[c] : 1) +
                    (bias ? bias[c] : 0);
    }
}

static void normalize_groups(const op_call *call, int64_t groups)
{
    const tensor_shape shape = call->y.shape;
    for (int64_t group = 0; group < groups; group++)
        normalize(call, (norm_set){share_range(group, groups, shape.c), {0, shape_pixels(shape)}},
                  true, setting_of(call, "eps"));
}

static void instancenorm(const op_call *call)
{
    normalize_groups(call, call->y.shape.c);
}

static const op_example instance_examples[] = {
    {"17x9x1", "", .result = "17x9x1"},
    {"3x11", "eps=0.1 bias=no", .result = "3x11", .input_scale = 4},
    {"2x3x2x2", "affine=no", .result = "2x3x2x2"},
    {"37", "", .refusal = "no pixels to normalise over"},
    {"3x11", "eps=-1", .refusal = "not negative"},
    {0}};

DEFINE_OP(instancenorm, instancenorm, instance_examples)

static void groupnorm(const op_call *call)
{
    normalize_groups(call, (int64_t)setting_of(call, "groups"));
}

static const op_example group_examples[] = {
    {"6x9x2", "groups=3", .result = "6x9x2"},
    {"36", "groups=2 eps=0.1 bias=no", .result = "36"},
    {"2x3x2x2", "groups=2 affine=no", .result = "2x3x2x2"},
    {"6x11", "groups=4", .refusal = "6 channels do not make 4 equal groups"},
    {0}};

DEFINE_OP(groupnorm, groupnorm, group_examples)

static void layernorm(const op_call *call)
{
    const bool center = setting_of(call, "center") != 0;
    const double eps = setting_of(call, "eps");
    for (int64_t i = 0; i < shape_pixels(call->y.shape); i++)
        normalize(call, (norm_set){{0, call->y.shape.c}, {i, i + 1}}, center, eps);
}

static const op_example layer_examples[] = {
    {"19x9x1", "", .result = "19x9x1"},
    {"37", "eps=0.1 bias=no", .result = "37"},
    {"5x11", "center=no", .result = "5x11", .input_scale = 4},
    {"16x3", "affine=no", .result = "16x3"},
    {"7x3x2x2", "", .result = "7x3x2x2"},
    {0}};

DEFINE_OP(layernorm, layernorm, layer_examples)

static void lrn(const op_call *call)
{
    const int64_t size = (int64_t)setting_of(call, "size");
    const double alpha = setting_of(call, "alpha"), beta = setting_of(call, "beta"),
                 k = setting_of(call, "k");
    FOR_EACH (p, call->y) {
        double squares = 0;
        position other = p;
        for (other.c = max64(p.c - (size - 1) / 2, 0);
             other.c <= min64(p.c + size / 2, call->y.shape.c - 1); other.c++)
            squares += *at(call->x[0], other) * *at(call->x[0], other);
        *at(call->y, p) = *at(call->x[0], p) / pow(k + alpha / (double)size * squares, beta);
    }
}

static const op_example lrn_examples[] = {
    {"19x9x7", "size=5 alpha=2", .result = "19x9x7"},
    {"37", "size=4 alpha=0.5 beta=0.6 k=2", .result = "37"},
    {"3x11", "size=99 alpha=30 beta=1", .result = "3x11"},
    {"2x3x4x5", "size=1", .result = "2x3x4x5", .input_scale = 64},
    {"3x11", "size=3 k=-1", .refusal = "not negative"},
    {0}};

DEFINE_OP(lrn, lrn, lrn_examples)
