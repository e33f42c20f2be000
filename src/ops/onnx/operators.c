#include "ops/onnx/operators.h"

#include <string.h>

#include "ops/list.h"
#include "ops/onnx/arithmetic.h"
#include "ops/onnx/constants.h"
#include "ops/onnx/reductions.h"
#include "ops/onnx/sizes.h"
#include "ops/onnx/standardized.h"
#include "ops/onnx/views.h"

/* A product that gives a norm its weight, in norms/chains.c. It goes before other arithmetic. */
extern const onnx_operator norm_weight_operators[];

/* A place among the rows of all lists. Start from {0}. */
typedef struct {
    int list;
    const onnx_operator *row;
} cursor;

/* False past the last list. An op may have none. */
static bool start_list(cursor *at)
{
    static const onnx_operator *const shared[] = {
        constant_operators,   view_operators,      size_operators,         norm_weight_operators,
        arithmetic_operators, reduction_operators, standardizing_operators};
    const int index = at->list++, first_op = (int)COUNT_OF(shared);
    const op *kind = index < first_op ? NULL : op_at(index - first_op);
    at->row = index < first_op ? shared[index] : kind && kind->onnx ? kind->onnx->reads : NULL;
    return index < first_op || kind;
}

/* The next row that has the node's operator, or NULL. */
static const onnx_operator *next_row(const Onnx__Node *source, cursor *at)
{
    do {
        while (at->row && at->row->name)
            if (strcmp(source->op_type, at->row++->name) == 0)
                return at->row - 1;
    } while (start_list(at));
    return NULL;
}

const onnx_operator *operator_at(int index)
{
    for (cursor at = {0}; start_list(&at);)
        for (; at.row && at.row->name; at.row++)
            if (index-- == 0)
                return at.row;
    return NULL;
}

bool is_supported(const Onnx__Node *source)
{
    return is_standard_domain(source->domain) && next_row(source, &(cursor){0});
}

static bool has_type(const Onnx__Attribute *attribute, char letter)
{
    static const char letters[] = {
        [ATTRIBUTE_FLOAT] = 'f',  [ATTRIBUTE_INT] = 'i',    [ATTRIBUTE_STRING] = 's',
        [ATTRIBUTE_TENSOR] = 't', [ATTRIBUTE_FLOATS] = 'F', [ATTRIBUTE_INTS] = 'I'};
    return attribute->type > 0 && attribute->type < COUNT_OF(letters) &&
           letters[attribute->type] == letter && (letter != 't' || attribute->t);
}

static pleat_status check_attribute(const onnx_operator *row, const Onnx__Attribute *attribute,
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

bool has_known_attributes(const Onnx__Node *source)
{
    const onnx_operator *row;
    for (cursor at = {0}; (row = next_row(source, &at));) {
        size_t known = 0;
        while (known < source->n_attribute &&
               check_attribute(row, source->attribute[known], NULL) == PLEAT_OK)
            known++;
        if (known == source->n_attribute)
            return true;
    }
    return false;
}

static pleat_status check_node(const importer *im, const onnx_operator *row, pleat_error *error)
{
    for (size_t i = 0; i < im->node->n_attribute; i++)
        TRY(check_attribute(row, im->node->attribute[i], error));
    if (im->input_count > row->most)
        return MALFORMED(error, "it has %d inputs, and takes at most %d", im->input_count,
                         row->most);
    for (int i = 0; i < im->input_count; i++)
        if (im->inputs[i] && (im->inputs[i]->kind == VALUE_SEQUENCE) !=
                                 (i == 0 && strcmp(row->name, "SequenceAt") == 0))
            return UNSUPPORTED(error, "a sequence must go from SplitToSequence to SequenceAt");
    const int required = row->most == MAX_INPUTS ? (int)max64(im->input_count, 1) : row->required;
    for (int i = 0; i < required; i++)
        if (!im->inputs[i])
            return MALFORMED(error, "input %d is missing", i + 1);
    return PLEAT_OK;
}

pleat_status import_node(importer *im, pleat_error *error)
{
    const onnx_operator *general = NULL, *row;
    for (cursor at = {0}; (row = next_row(im->node, &at));) {
        if (!row->applies)
            general = row;
        else if (check_node(im, row, NULL) == PLEAT_OK && row->applies(im))
            return row->read(im, error);
    }
    if (!general)
        return UNSUPPORTED(error, "this form of the operator is not supported");
    TRY(check_node(im, general, error));
    return general->read(im, error);
}
