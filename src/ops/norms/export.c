/* Norms to ONNX. Opset 17 has no group norm and no RMS norm, so those are written as PyTorch writes
 * them. */
#include "ops/norms/import.h"

static void write_epsilon(const layer_writer *l)
{
    write_float(l->w, "epsilon", (float)norm_settings_of(l->n)->epsilon);
}

/* A layer's weight or bias, or else the ones or zeros that stand in for it. */
static const char *parameter_or_filler(const layer_writer *l, int role, int64_t count,
                                       bool is_filler)
{
    if (!is_filler && role < l->n->param_count)
        return l->operands[1 + role];
    float *numbers = pool_alloc(&l->w->memory, count, sizeof *numbers);
    for (int64_t i = 0; numbers && i < count; i++)
        numbers[i] = role == WEIGHT ? 1 : 0;
    return write_constant(l->w, part_name(l, role == WEIGHT ? "ones" : "zeros"),
                          (onnx_shape){1, {count}}, numbers);
}

/* The node that has the layer's name, though others may follow it. */
static const char *write_middle(const layer_writer *l, const char *op_type,
                                const char *const *inputs, int count, bool is_last)
{
    layer_writer middle = *l;
    middle.output = is_last ? l->output : part_name(l, "normalized");
    for (middle.operand_count = 0; middle.operand_count < count; middle.operand_count++)
        middle.operands[middle.operand_count] = inputs[middle.operand_count];
    write_main(&middle, op_type);
    return middle.output;
}

static const char *write_later(const layer_writer *l, const char *op_type, const char *role,
                               const char *const *inputs, int count, bool is_last)
{
    const char *name = part_name(l, role), *output = is_last ? l->output : name;
    write_node(l->w, op_type, name, output, inputs, count);
    write_doc_string(l->w, LAYER_MARK "part");
    return output;
}

static void write_affine(const layer_writer *l, const char *x)
{
    const char *axes =
        l->rank > 2 && l->n->param_count > 0
            ? write_integers(l->w, part_name(l, "axes"), (const int64_t[]){1, 2, 3}, l->rank - 2)
            : NULL;
    for (int role = 0; role < l->n->param_count; role++) {
        const char *inputs[] = {l->operands[1 + role], axes};
        if (axes)
            inputs[0] =
                write_part(l, "Unsqueeze", role == WEIGHT ? "weights" : "biases", inputs, 2);
        x = write_later(l, role == WEIGHT ? "Mul" : "Add", role == WEIGHT ? "scaled" : "shifted",
                        (const char *[]){x, inputs[0]}, 2, role + 1 == l->n->param_count);
    }
}

/* As an instance norm of x, which has `channels`. */
static const char *write_instances(const layer_writer *l, const char *op_type, const char *x,
                                   int64_t channels, bool is_all)
{
    const char *weight = parameter_or_filler(l, WEIGHT, channels, !is_all),
               *bias = parameter_or_filler(l, BIAS, channels, !is_all),
               *y = write_middle(l, op_type, (const char *[]){x, weight, bias}, 3, is_all);
    write_epsilon(l);
    return y;
}

static void write_instance_norm(layer_writer *l, const char *op_type)
{
    write_instances(l, op_type, l->operands[0], l->input.c, true);
}

static void write_group_norm(layer_writer *l, const char *op_type)
{
    const int64_t groups = norm_settings_of(l->n)->groups;
    const char *inputs[] = {l->operands[0], write_integers(l->w, part_name(l, "group_sizes"),
                                                           (const int64_t[]){0, groups, -1}, 3)};
    const char *grouped = write_part(l, "Reshape", "groups", inputs, 2);
    inputs[1] = write_part(l, "Shape", "sizes", l->operands, 1);
    inputs[0] = write_instances(l, op_type, grouped, groups, false);
    write_affine(l, write_later(l, "Reshape", "ungrouped", inputs, 2, l->n->param_count == 0));
}

static void write_rms_norm(const layer_writer *l)
{
    const char *x = l->operands[0], *v = write_part(l, "Mul", "squares", (const char *[]){x, x}, 2);
    v = write_part(l, "ReduceMean", "mean", &v, 1);
    write_ints(l->w, "axes", (const int64_t[]){1}, 1);
    const char *epsilon =
        write_scalar(l->w, part_name(l, "epsilon"), (float)norm_settings_of(l->n)->epsilon);
    v = write_part(l, "Add", "raised", (const char *[]){v, epsilon}, 2);
    v = write_part(l, "Sqrt", "root", &v, 1);
    write_affine(l, write_middle(l, "Div", (const char *[]){x, v}, 2, l->n->param_count == 0));
}

static void write_layer_norm(layer_writer *l, const char *op_type)
{
    if (!norm_settings_of(l->n)->center) {
        write_rms_norm(l);
        return;
    }
    int64_t to_last[MAX_AXES] = {0}, back[MAX_AXES] = {0};
    for (int i = 1; i < l->rank; i++) {
        to_last[i] = i + 1 < l->rank ? i + 1 : 1;
        back[to_last[i]] = i;
    }
    const bool turns = l->rank > 2;
    if (turns) {
        l->operands[0] = write_part(l, "Transpose", "channels_last", l->operands, 1);
        write_ints(l->w, "perm", to_last, l->rank);
    }
    l->operands[1] = parameter_or_filler(l, WEIGHT, l->input.c, false);
    const char *y = write_middle(l, op_type, l->operands, (int)max64(l->operand_count, 2), !turns);
    write_epsilon(l);
    if (turns) {
        write_later(l, "Transpose", "channels_first", &y, 1, true);
        write_ints(l->w, "perm", back, l->rank);
    }
}

const onnx_forms instancenorm_in_onnx = {
    instance_norm_operators, .written_as = "InstanceNormalization", .write = write_instance_norm};

const onnx_forms groupnorm_in_onnx = {group_norm_operators, .written_as = "InstanceNormalization",
                                      .write = write_group_norm};

const onnx_forms layernorm_in_onnx = {layer_norm_operators, .written_as = "LayerNormalization",
                                      .write = write_layer_norm, .chains = norm_chains};
