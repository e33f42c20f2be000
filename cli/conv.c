#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"

enum { X, W, Y, BIAS, TENSORS };

/* A pass reads two of x, w and y (as dy), and writes the third. */
static const struct {
    const char *name;
    int result;
} passes[] = {
    [PLEAT_FORWARD] = {"forward", Y},
    [PLEAT_GRAD_INPUT] = {"grad-input", X},
    [PLEAT_GRAD_WEIGHT] = {"grad-weight", W},
};
static const char *const tensor_flags[TENSORS] = {"--x", "--w", "--dy", "--bias"};

typedef struct {
    pleat_pass pass;
    pleat_layout layout;
    pleat_conv_problem problem;
    pleat_tensor tensors[TENSORS];
    pleat_conv_plan *plan;
    void *workspace;
} convolution;

static const char *shape_text(const pleat_tensor *t, char text[static 200])
{
    int length = snprintf(text, 200, "%s", t->rank ? "" : "a scalar");
    for (int axis = 0; axis < t->rank; axis++)
        length += snprintf(text + length, (size_t)(200 - length), "%s%" PRId64, axis ? "x" : "",
                           t->shape[axis]);
    return text;
}

static const char *axis_order(const convolution *c, int tensor)
{
    const bool volume = c->problem.d > 0;
    if (tensor == BIAS)
        return "K";
    if (tensor == W && c->problem.transposed)
        return volume ? "CKTRS, as it is transposed" : "CKRS, as it is transposed";
    if (tensor == W)
        return volume ? "KCTRS" : "KCRS";
    if (c->layout == PLEAT_NHWC)
        return volume ? "NDHWC, by --layout" : "NHWC, by --layout";
    return volume ? "NCDHW, or NDHWC with --layout nhwc" : "NCHW, or NHWC with --layout nhwc";
}

static bool same_sizes(const pleat_tensor *a, const pleat_tensor *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

/* A signal's arrays may do without their height of 1, as PyTorch's do. */
static pleat_tensor without_height(const convolution *c, int index, pleat_tensor tensor)
{
    const int height = index == W || c->layout == PLEAT_NCHW ? 2 : 1;
    if (tensor.rank == 4 && tensor.shape[height] == 1) {
        for (int axis = height; axis < 3; axis++)
            tensor.shape[axis] = tensor.shape[axis + 1];
        tensor.rank = 3;
    }
    return tensor;
}

/* The tensor comes with the shape that its file must have. */
static pleat_status load_tensor(convolution *c, int index, const char *path, pleat_error *error)
{
    pleat_tensor *tensor = &c->tensors[index];
    const pleat_tensor wanted = *tensor, signal = without_height(c, index, wanted);
    TRY(pleat_tensor_load(path, tensor, error));
    if (same_sizes(tensor, &wanted))
        return PLEAT_OK;
    if (same_sizes(tensor, &signal)) {
        const pleat_conv_problem *p = &c->problem;
        return index == W || p->pad_top + p->pad_bottom + p->output_pad_h == 0
                   ? PLEAT_OK
                   : FAILURE(error, PLEAT_ERROR_DATA,
                             "%s holds signals, but the problem pads their height too; pad only "
                             "their length, as in pad=0x1 or output_pad=0x1",
                             path);
    }
    char actual[200], expected[200];
    return FAILURE(error, PLEAT_ERROR_DATA, "%s is %s, but the problem needs %s for %s (%s)", path,
                   shape_text(tensor, actual), shape_text(&wanted, expected), tensor_flags[index],
                   axis_order(c, index));
}

static pleat_tensor shaped(int64_t rank, const int64_t *channels_first, pleat_layout layout)
{
    pleat_tensor tensor = {rank, {channels_first[0]}, NULL};
    for (int axis = 1; axis < rank; axis++) {
        const int64_t moved = axis == 1 ? rank - 1 : axis - 1;
        tensor.shape[layout == PLEAT_NCHW ? axis : moved] = channels_first[axis];
    }
    return tensor;
}

static pleat_status read_request(const arguments *args, convolution *c, pleat_error *error)
{
    while (c->pass <= PLEAT_GRAD_WEIGHT && strcmp(args->operands[0], passes[c->pass].name) != 0)
        c->pass++;
    if (c->pass > PLEAT_GRAD_WEIGHT)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "the pass is forward, grad-input or grad-weight, not '%s'",
                       args->operands[0]);
    pleat_conv_shapes shapes;
    TRY(read_problem(args->operands[1], &c->problem, &shapes, error));
    c->layout = (pleat_layout)given_or(args->layout, PLEAT_NCHW);
    c->tensors[X] = shaped(shapes.rank, shapes.x, c->layout);
    c->tensors[W] = shaped(shapes.rank, shapes.w, PLEAT_NCHW);
    c->tensors[Y] = shaped(shapes.rank, shapes.y, c->layout);
    c->tensors[BIAS] = (pleat_tensor){1, {c->problem.k}, NULL};

    const char *const paths[TENSORS] = {args->x, args->w, args->dy, args->bias};
    const int result = passes[c->pass].result;
    if (c->pass != PLEAT_FORWARD && (args->bias || args->relu))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--bias and --relu belong to the forward pass");
    if (c->pass != PLEAT_GRAD_WEIGHT && args->dbias)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--dbias belongs to the grad-weight pass");
    for (int i = X; i <= Y; i++)
        if (i != result && !paths[i])
            return FAILURE(error, PLEAT_ERROR_ARGUMENT, "conv %s needs %s FILE",
                           passes[c->pass].name, tensor_flags[i]);
    for (int i = 0; i < TENSORS; i++)
        if (i != result && paths[i])
            TRY(load_tensor(c, i, paths[i], error));
    if (c->tensors[result == X ? Y : X].rank == 3)
        c->tensors[result] = without_height(c, result, c->tensors[result]);
    return PLEAT_OK;
}

static pleat_status allocate_result(pleat_tensor *result, pleat_error *error)
{
    result->values = pleat_alloc(4 * product_of(result->shape, result->rank));
    return result->values ? PLEAT_OK : OUT_OF_MEMORY(error, "the result");
}

static pleat_status convolve(const arguments *args, pleat_context *context, convolution *c,
                             pleat_error *error)
{
    TRY(read_request(args, c, error));
    pleat_tensor *result = &c->tensors[passes[c->pass].result];
    TRY(allocate_result(result, error));
    if (args->dbias)
        TRY(allocate_result(&c->tensors[BIAS], error));
    TRY(plan_pass(args, context, &c->problem, c->pass, c->layout, &c->plan, error));
    c->workspace = pleat_alloc(pleat_conv_plan_workspace(c->plan));
    if (!c->workspace)
        return OUT_OF_MEMORY(error, "the workspace; try a smaller --workspace");
    float *const tensors[] = {c->tensors[X].values, c->tensors[W].values, c->tensors[Y].values,
                              c->tensors[BIAS].values};
    TRY(run_pass(c->plan, c->pass, c->problem.n, tensors, c->workspace, error));
    if (launch_leads())
        TRY(pleat_tensor_save(args->out, result, error));
    if (launch_leads() && args->dbias)
        TRY(pleat_tensor_save(args->dbias, &c->tensors[BIAS], error));

    const char *algo = pleat_conv_plan_algo(c->plan);
    if (args->json)
        return print_json(json_pack("{s:s, s:I}", "algo", algo, "workspace_bytes",
                                    (json_int_t)pleat_conv_plan_workspace(c->plan)),
                          error);
    char shape[200];
    printf("saved %s: %s, by %s\n", printable(args->out).chars, shape_text(result, shape), algo);
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    convolution c = {.pass = PLEAT_FORWARD};
    const pleat_status status = convolve(args, context, &c, error);
    for (int i = 0; i < TENSORS; i++)
        pleat_free(c.tensors[i].values);
    pleat_free(c.workspace);
    pleat_conv_plan_destroy(c.plan);
    return status;
}

const command conv_command = {
    .name = "conv",
    .operands = "PASS PROBLEM",
    .summary = "Run one pass of a convolution on .npy files",
    .details =
        "PASS is forward (of --x and --w), grad-input (--dy and --w) or grad-weight (--x and "
        "--dy).\n"
        "PROBLEM gives n, c, h, w, k, r and s, and may give stride, pad, dilation and groups.\n"
        "Per-axis values are stride=2x1 (height first) and pad=0x0x1x1 (top, left, bottom, "
        "right).\n"
        "A signal has h=1 and r=1. A volume adds the depths d and t: its values have three parts,\n"
        "as in stride=1x2x2, and six pads are front, top, left, back, bottom and right.\n"
        "transposed=1, with output_pad, is PyTorch's transposed convolution from c to k channels.\n"
        "Files have their channels first, unless --layout is nhwc.\n",
    .example =
        "pleat conv forward n=1,c=3,h=32,w=32,k=8,r=3,s=3,pad=1 --x x.npy --w w.npy --out y.npy",
    .min_operands = 2,
    .max_operands = 2,
    .flags = " x w dy bias relu out! dbias algo layout ",
    .run = run,
};
