#include "model/onnx/operators.h"

#include <string.h>

typedef struct {
    const char *name;
    import_function *import;
    int required, most; /* inputs */
    /* Every attribute that `import` honours or that changes nothing, as NAME:TYPE. Any other is
     * refused, so that no opset, old or new, is misread. */
    const char *attributes;
} operator_row;

#define WINDOW "auto_pad:s dilations:I kernel_shape:I pads:I strides:I "
#define BROADCAST "axis:i broadcast:i"
#define CAST "saturate:i round_mode:s "

static const operator_row operators[] = {
    {"Add", import_add, 2, 2, BROADCAST},
    {"AveragePool", import_average_pool, 1, 1, WINDOW "ceil_mode:i count_include_pad:i"},
    {"BatchNormalization", import_batch_norm, 5, 5,
     "epsilon:f momentum:f is_test:i spatial:i training_mode:i"},
    {"Cast", import_cast, 1, 1, CAST "to:i"},
    {"CastLike", import_cast, 2, 2, CAST},
    {"Clip", import_clip, 1, 3, "min:f max:f"},
    {"Concat", import_concat, 1, MAX_INPUTS, "axis:i"},
    {"Constant", import_constant, 0, 0,
     "value:t value_float:f value_floats:F value_int:i value_ints:I"},
    {"ConstantOfShape", import_constant_of_shape, 1, 1, "value:t"},
    {"Conv", import_conv, 2, 3, WINDOW "group:i"},
    {"Div", import_div, 2, 2, BROADCAST},
    {"Dropout", import_dropout, 1, 3, "ratio:f seed:i is_test:i"},
    {"Expand", import_expand, 2, 2, ""},
    {"Flatten", import_flatten, 1, 1, "axis:i"},
    {"Gather", import_gather, 2, 2, "axis:i"},
    {"Gemm", import_gemm, 2, 3, "alpha:f beta:f transA:i transB:i broadcast:i"},
    {"GlobalAveragePool", import_global_average_pool, 1, 1, ""},
    {"GlobalMaxPool", import_global_max_pool, 1, 1, ""},
    {"Identity", import_identity, 1, 1, ""},
    {"LogSoftmax", import_softmax, 1, 1, "axis:i"},
    {"MatMul", import_matmul, 2, 2, ""},
    {"MaxPool", import_max_pool, 1, 1, WINDOW "ceil_mode:i storage_order:i"},
    {"Mul", import_mul, 2, 2, BROADCAST},
    {"Pad", import_pad, 1, 4, "mode:s pads:I value:f"},
    {"ReduceMean", import_reduce_mean, 1, 2, "axes:I keepdims:i noop_with_empty_axes:i"},
    {"Relu", import_relu, 1, 1, ""},
    {"Reshape", import_reshape, 2, 2, "allowzero:i"},
    {"Shape", import_shape, 1, 1, "start:i end:i"},
    {"Sigmoid", import_sigmoid, 1, 1, ""},
    {"Slice", import_slice, 1, 5, "starts:I ends:I axes:I"},
    {"Softmax", import_softmax, 1, 1, "axis:i"},
    {"Squeeze", import_squeeze, 1, 2, "axes:I"},
    {"Sub", import_sub, 2, 2, BROADCAST},
    {"Sum", import_add, 1, MAX_INPUTS, ""},
    {"Swish", import_swish, 1, 1, "alpha:f"},
    {"Tanh", import_tanh, 1, 1, ""},
    {"Transpose", import_transpose, 1, 1, "perm:I"},
    {"Unsqueeze", import_unsqueeze, 1, 2, "axes:I"},
};

static const operator_row *row_of(const Onnx__Node *source)
{
    for (int i = 0; is_standard_domain(source->domain) && i < COUNT_OF(operators); i++)
        if (strcmp(source->op_type, operators[i].name) == 0)
            return &operators[i];
    return NULL;
}

bool is_supported(const Onnx__Node *source)
{
    return row_of(source);
}

static bool has_type(const Onnx__Attribute *attribute, char letter)
{
    static const char letters[] = {
        [ATTRIBUTE_FLOAT] = 'f',  [ATTRIBUTE_INT] = 'i',    [ATTRIBUTE_STRING] = 's',
        [ATTRIBUTE_TENSOR] = 't', [ATTRIBUTE_FLOATS] = 'F', [ATTRIBUTE_INTS] = 'I'};
    return attribute->type > 0 && attribute->type < COUNT_OF(letters) &&
           letters[attribute->type] == letter && (letter != 't' || attribute->t);
}

static pleat_status check_attribute(const operator_row *row, const Onnx__Attribute *attribute,
                                    pleat_error *error)
{
    for (slice rest = slice_of(row->attributes); rest.length > 0;) {
        slice word = slice_cut(&rest, " ");
        if (slice_equals(slice_cut(&word, ":"), attribute->name))
            return has_type(attribute, word.start[0])
                       ? PLEAT_OK
                       : MALFORMED(error, "attribute '%s' has the wrong type", attribute->name);
    }
    return UNSUPPORTED(error, "attribute '%s' is not supported", attribute->name);
}

pleat_status import_node(importer *im, pleat_error *error)
{
    const operator_row *row = row_of(im->node);
    for (size_t i = 0; i < im->node->n_attribute; i++)
        TRY(check_attribute(row, im->node->attribute[i], error));
    if (im->input_count > row->most)
        return MALFORMED(error, "it has %d inputs, and takes at most %d", im->input_count,
                         row->most);
    const int required = row->most == MAX_INPUTS ? (int)max64(im->input_count, 1) : row->required;
    for (int i = 0; i < required; i++)
        if (!im->inputs[i])
            return MALFORMED(error, "input %d is missing", i + 1);
    return row->import(im, error);
}
