#include "ops/onnx/layer_writer.h"

const char *part_name(const layer_writer *l, const char *role)
{
    return writer_text(l->w, "%s#%s", l->n->name, role);
}

const char *write_part(const layer_writer *l, const char *op_type, const char *role,
                       const char *const *inputs, int count)
{
    const char *name = part_name(l, role);
    write_node(l->w, op_type, name, name, inputs, count);
    write_doc_string(l->w, LAYER_MARK "part");
    return name;
}

void write_main(const layer_writer *l, const char *op_type)
{
    write_node(l->w, op_type, l->n->name, l->output, l->operands, l->operand_count);
    write_doc_string(l->w, writer_text(l->w, LAYER_MARK "%s", l->n->op->name));
}

void add_scalar_operand(layer_writer *l, const char *role, float number)
{
    l->operands[l->operand_count++] = write_scalar(l->w, part_name(l, role), number);
}
