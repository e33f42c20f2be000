/* The product of two tensors. Either may be broadcast: it may have one channel, or one pixel as the
 * gate of a squeeze-and-excite block has, or both. */
#include <math.h>

#include "backend/cpu/multiply.h"
#include "backend/gpu/multiply.h"
#include "ops/onnx/forms.h"

extern const op op_mul;

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->shape = inputs[shape_pixels(inputs[1]) > shape_pixels(inputs[0])];
    n->shape.c = max64(inputs[0].c, inputs[1].c);
    for (const tensor_shape *x = inputs; x < inputs + 2; x++)
        if ((x->c != 1 && x->c != n->shape.c) ||
            (shape_pixels(*x) != 1 && memcmp(x->size, n->shape.size, sizeof x->size) != 0))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "cannot multiply %s by %s: only a single channel or a single pixel is "
                        "broadcast",
                        format_shape(inputs[0]).chars, format_shape(inputs[1]).chars);
    return PLEAT_OK;
}

static value_range range_of_product(const node *n, const float *weights, const value_range *inputs)
{
    const value_range a = inputs[0], b = inputs[1];
    return (value_range){fmin(a.low * b.high, a.high * b.low),
                         fmax(a.low * b.low, a.high * b.high)};
}

/* The gradient of each input is dy times the other. */
static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->backward_reads.inputs = (l->needs_dx[0] ? INPUT(1) : 0) | (l->needs_dx[1] ? INPUT(0) : 0);
    return PLEAT_OK;
}

static broadcast_axes axes_of(const layer *l, int input)
{
    const bool has_channels = l->inputs[input].c == l->node->shape.c;
    if (shape_pixels(l->inputs[input]) == shape_pixels(l->node->shape))
        return has_channels ? AXES_BOTH : AXES_PIXELS;
    return has_channels ? AXES_CHANNELS : AXES_NEITHER;
}

static multiplication product_of(const layer *l, const layer_call *call)
{
    return (multiplication){call->n,          shape_pixels(l->node->shape),
                            l->node->shape.c, call->x[0],
                            call->x[1],       call->y,
                            axes_of(l, 0),    axes_of(l, 1),
                            AXES_BOTH};
}

static multiplication gradient_of(const layer *l, const layer_call *call, int input)
{
    return (multiplication){call->n,          shape_pixels(l->node->shape),
                            l->node->shape.c, call->dy,
                            call->x[!input],  call->dx[input],
                            AXES_BOTH,        axes_of(l, !input),
                            axes_of(l, input)};
}

static void forward(const layer *l, const layer_call *call)
{
    const multiplication m = product_of(l, call);
    cpu_multiply(&l->device.cpu, l->type, &m);
}

static void backward(const layer *l, const layer_call *call)
{
    for (int i = 0; i < 2; i++) {
        const multiplication m = gradient_of(l, call, i);
        if (call->dx[i])
            cpu_multiply(&l->device.cpu, l->type, &m);
    }
}

static const op_runner on_cpu = {.choose_type = keeps_its_input_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    const multiplication m = product_of(l, call);
    gpu_multiply(l->device.gpu, &m);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    for (int i = 0; i < 2; i++) {
        const multiplication m = gradient_of(l, call, i);
        if (call->dx[i])
            gpu_multiply(l->device.gpu, &m);
    }
}

static const op_runner on_gpu = {
    .prepare = prepare, .forward = forward_on_gpu, .backward = backward_on_gpu};

static pleat_status import_mul(importer *im, pleat_error *error)
{
    if (find_attribute(im, "axis"))
        return UNSUPPORTED(error, "attribute 'axis' is supported only with a constant");
    node n;
    TRY(layer_on_all_inputs(im, &op_mul, &n, error));
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Mul", import_mul, 2, 2, .attributes = BROADCAST_ATTRIBUTES}, {0}},
    .written_as = "Mul"};

const op op_mul = {
    .name = "mul",
    .version = 2,
    .arity = TWO_INPUTS,
    .infer = infer,
    .backward_reads.inputs = INPUT(0) | INPUT(1),
    .split = {.by_pixels = true, .by_channels = true},
    .result_range = range_of_product,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
