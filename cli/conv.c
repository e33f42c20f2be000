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

/* `tensor` comes with the shape that the file must have. */
static pleat_status load_tensor(const char *flag, const char *path, pleat_tensor *tensor,
                                pleat_error *error)
{
    const pleat_tensor wanted = *tensor;
    TRY(pleat_tensor_load(path, tensor, error));
    if (tensor->rank == wanted.rank &&
        memcmp(tensor->shape, wanted.shape, (size_t)wanted.rank * sizeof(int64_t)) == 0)
        return PLEAT_OK;
    char actual[200], expected[200];
    return FAILURE(error, PLEAT_ERROR_DATA, "%s is %s, but the problem needs %s for %s", path,
                   shape_text(tensor, actual), shape_text(&wanted, expected), flag);
}

static pleat_status read_request(const arguments *args, convolution *c, pleat_error *error)
{
    while (c->pass <= PLEAT_GRAD_WEIGHT && strcmp(args->operands[0], passes[c->pass].name) != 0)
        c->pass++;
    if (c->pass > PLEAT_GRAD_WEIGHT)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "the pass is forward, grad-input or grad-weight, not '%s'",
                       args->operands[0]);
    pleat_conv_problem *p = &c->problem;
    int64_t rows, cols;
    pleat_conv_problem_init(p, sizeof *p);
    TRY(pleat_conv_problem_parse(args->operands[1], p, error));
    TRY(pleat_conv_output_size(p, &rows, &cols, error));
    c->tensors[X] = (pleat_tensor){4, {p->n, p->c, p->h, p->w}, NULL};
    c->tensors[W] = (pleat_tensor){4, {p->k, p->c / p->groups, p->r, p->s}, NULL};
    c->tensors[Y] = (pleat_tensor){4, {p->n, p->k, rows, cols}, NULL};
    c->tensors[BIAS] = (pleat_tensor){1, {p->k}, NULL};

    const char *const paths[TENSORS] = {args->x, args->w, args->dy, args->bias};
    const int result = passes[c->pass].result;
    if (c->pass != PLEAT_FORWARD && (args->bias || args->relu))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--bias and --relu belong to the forward pass");
    for (int i = X; i <= Y; i++)
        if (i != result && !paths[i])
            return FAILURE(error, PLEAT_ERROR_ARGUMENT, "conv %s needs %s FILE",
                           passes[c->pass].name, tensor_flags[i]);
    for (int i = 0; i < TENSORS; i++)
        if (i != result && paths[i])
            TRY(load_tensor(tensor_flags[i], paths[i], &c->tensors[i], error));
    return PLEAT_OK;
}

static pleat_status convolve(const arguments *args, pleat_context *context, convolution *c,
                             pleat_error *error)
{
    TRY(read_request(args, c, error));
    pleat_tensor *result = &c->tensors[passes[c->pass].result];
    result->values =
        pleat_alloc(4 * result->shape[0] * result->shape[1] * result->shape[2] * result->shape[3]);
    if (!result->values)
        return OUT_OF_MEMORY(error, "the result");
    TRY(plan_pass(args, context, &c->problem, c->pass, PLEAT_NCHW, &c->plan, error));
    c->workspace = pleat_alloc(pleat_conv_plan_workspace(c->plan));
    if (!c->workspace)
        return OUT_OF_MEMORY(error, "the workspace; try a smaller --workspace");
    float *const tensors[] = {c->tensors[X].values, c->tensors[W].values, c->tensors[Y].values,
                              c->tensors[BIAS].values};
    TRY(run_pass(c->plan, c->pass, c->problem.n, tensors, c->workspace, error));
    if (launch_leads())
        TRY(pleat_tensor_save(args->out, result, error));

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
        "right).\n",
    .example =
        "pleat conv forward n=1,c=3,h=32,w=32,k=8,r=3,s=3,pad=1 --x x.npy --w w.npy --out y.npy",
    .min_operands = 2,
    .max_operands = 2,
    .flags = " x w dy bias relu out! algo ",
    .run = run,
};
