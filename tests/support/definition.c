#include "definition.h"

#include "support.h"

static op_definition *definitions;

void add_definition(op_definition *definition)
{
    definition->next = definitions;
    definitions = definition;
}

const op_definition *definition_of(const op *kind)
{
    for (const op_definition *d = definitions; d; d = d->next)
        if (strcmp(d->name, kind->name) == 0)
            return d;
    fail_msg("%s has no definition. Write tests/ops/definitions/%s.c, with its forward pass in "
             "fp64, a list of examples, and DEFINE_OP(%s, forward, examples). mul.c is a short "
             "one, and tests/support/definition.h explains the parts",
             kind->name, kind->name, kind->name);
    abort();
}

double setting_of(const op_call *call, const char *key)
{
    const setting *s = setting_named(call->node->op->settings, slice_of(key));
    if (!s) {
        fail_msg("%s has no setting '%s'", call->node->op->name, key);
        abort();
    }
    return s->kind == SETTING_REAL ? *setting_real(s, call->node)
                                   : (double)*setting_number(s, call->node);
}

void copy_input(const op_call *call)
{
    memcpy(call->y.values, call->x[0].values, (size_t)tensor_count(call->y) * sizeof(double));
}
