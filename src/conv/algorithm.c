#include "conv/algorithm.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void variant_add(variant_list *list, const conv_algorithm *algorithm, const int64_t knobs[KNOBS],
                 const char *suffix, ...)
{
    if (list->count == MAX_VARIANTS)
        return;
    conv_variant *variant = &list->items[list->count++];
    *variant = (conv_variant){.algorithm = algorithm};
    memcpy(variant->knobs, knobs, sizeof variant->knobs);
    const int length = snprintf(variant->name, sizeof variant->name, "%s-", algorithm->name);
    va_list args;
    va_start(args, suffix);
    vsnprintf(variant->name + length, sizeof variant->name - (size_t)length, suffix, args);
    va_end(args);
}

void variants_use_bf16(variant_list *list, int first)
{
    for (conv_variant *v = list->items + first; v < list->items + list->count; v++) {
        const conv_variant plain = *v;
        v->operands = VALUES_BF16;
        snprintf(v->name, sizeof v->name, "%s-bf16%s", v->algorithm->name,
                 plain.name + strlen(v->algorithm->name));
    }
}
