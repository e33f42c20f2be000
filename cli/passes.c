/* Planning and running a convolution pass that is chosen at run time. */
#include <string.h>
#include <unistd.h>

#include "cli.h"

const char *const pass_keys[] = {
    [PLEAT_FORWARD] = "forward",
    [PLEAT_GRAD_INPUT] = "grad_input",
    [PLEAT_GRAD_WEIGHT] = "grad_weight",
};

bool is_problem(const char *operand)
{
    return strchr(operand, '=') && !strchr(operand, '/') && access(operand, F_OK) != 0;
}

pleat_status read_problem(const char *text, pleat_conv_problem *problem, pleat_conv_shapes *shapes,
                          pleat_error *error)
{
    pleat_conv_problem_init(problem, sizeof *problem);
    TRY(pleat_conv_problem_parse(text, problem, error));
    return shapes ? pleat_conv_get_shapes(problem, shapes, error) : PLEAT_OK;
}

int64_t product_of(const int64_t *sizes, int64_t count)
{
    int64_t product = 1;
    for (int64_t i = 0; i < count; i++)
        product *= sizes[i];
    return product;
}

pleat_status plan_pass(const arguments *args, pleat_context *context,
                       const pleat_conv_problem *problem, pleat_pass pass, pleat_layout layout,
                       pleat_conv_plan **plan, pleat_error *error)
{
    pleat_conv_options options;
    pleat_conv_options_init(&options, sizeof options);
    options.layout = (pleat_layout)given_or(args->layout, layout);
    options.relu = args->relu;
    options.algo = args->algo;
    return pleat_conv_plan_create(context, problem, pass, &options, plan, error);
}

pleat_status run_pass(const pleat_conv_plan *plan, pleat_pass pass, int64_t n,
                      float *const tensors[4], void *workspace, pleat_error *error)
{
    float *x = tensors[0], *w = tensors[1], *y = tensors[2];
    if (pass == PLEAT_FORWARD)
        return pleat_conv_forward(plan, n, x, w, tensors[3], y, workspace, error);
    if (pass == PLEAT_GRAD_INPUT)
        return pleat_conv_grad_input(plan, n, y, w, x, workspace, error);
    return pleat_conv_grad_weight(plan, n, x, y, w, tensors[3], workspace, error);
}
