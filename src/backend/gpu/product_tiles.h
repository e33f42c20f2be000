/* The variants of the product kernel. */
#pragma once

#include "base/bf16.h"
#include "base/text.h"

typedef enum { FORM_CORRELATE, FORM_GRADIENT, FORM_DENSE, FORM_COUNT } product_form;

typedef struct {
    int m, n, k;      /* of a group of threads */
    int reg_m, reg_n; /* of one thread */
    int resident;     /* groups that must fit in one multiprocessor */
    double speed;     /* the cost model's guess at its share of the peak */
} product_tile;

enum { PRODUCT_TILES = 5 };
extern const product_tile product_tiles[PRODUCT_TILES];

static inline int product_variant(product_form form, int tile, bool vectors, value_type type)
{
    return (((int)type * FORM_COUNT + (int)form) * PRODUCT_TILES + tile) * 2 + vectors;
}

static inline int product_threads(const product_tile *t)
{
    return t->m / t->reg_m * (t->n / t->reg_n);
}

/* False if there is no such variant. */
bool define_product(int variant, text_buffer *text);
