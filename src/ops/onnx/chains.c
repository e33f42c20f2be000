#include "ops/onnx/chains.h"

#include <math.h>
#include <string.h>

value *value_named(const value_lookup *values, const char *name)
{
    return name[0] ? values->find(values->scope, name) : NULL;
}

const chain_binding *binding_of(const chain_match *m, slice name)
{
    for (const chain_binding *b = m->bindings; b < m->bindings + m->binding_count; b++)
        if (b->word.length == name.length &&
            !memcmp(b->word.start, name.start, (size_t)name.length))
            return b;
    return NULL;
}

value *chain_value(const chain_match *match, const char *name)
{
    const chain_binding *b = binding_of(match, slice_of(name));
    return b ? b->value : NULL;
}

void chain_focus(importer *im, const chain_match *match, const char *name)
{
    im->node = name ? chain_value(match, name)->maker : match->last;
    im->input_count = name ? (int)im->node->n_input : 1;
    for (int i = 0; i < MAX_INPUTS; i++)
        im->inputs[i] = i >= im->input_count ? NULL
                        : name               ? value_named(match->values, im->node->input[i])
                                             : chain_value(match, "x");
}

bool is_nearly(double number, double wanted)
{
    return fabs(number - wanted) <= 1e-6 * fabs(wanted);
}
