/* The host's side of the product kernel: its parameters, the choice of tile, and its cost. */
#pragma once

#include "backend/gpu/gpu.h"
#include "backend/gpu/product_tiles.h"
#include "tensor/geometry.h"
#include "tensor/layout.h"

typedef struct {
    product_form form;
    product_params params;
    int64_t matrices; /* independent products */
    int tile;
    int64_t splits; /* of each sum; split i goes to the result plus i * params.split_stride */
    /* Of the operands, and of any result but a gradient. bf16 is complex, with no bias or ReLU. */
    value_type type;
    int64_t longest_sum; /* additions in a row */
} gpu_product;

/* One pass of a convolution. Filters are [slot][tap][source channel][result channel]. */
gpu_product product_of_pass(const conv_geometry *g, pleat_pass pass, tensor_layout layout);

/* Each of `groups` has `left` columns of a matrix with `rows`, and `right` columns of another.
 * FORM_GRADIENT multiplies the first's transpose by the second; the others make the second from
 * the first. */
gpu_product product_of_matrices(product_form form, int64_t rows, int64_t left, int64_t right,
                                int64_t groups);

/* From a product of 2 `left` and 2 `right` reals to one of so many complex numbers. */
void product_make_complex(gpu_product *p);

tensor_strides strides_of(tensor_layout layout, tensor_shape shape);

/* Terms of each sum, and the launch. */
int64_t product_depth(const gpu_product *p);
gpu_grid product_grid(const gpu_product *p);
bool product_takes_vectors(const gpu_product *p);

/* Floats of the result of one matrix. */
int64_t product_result_floats(const gpu_product *p);

bool product_has_tile(const gpu_product *p, int tile);

/* With p->tile: the fewest splits that do a long sum in one launch, and those that also fill the
 * device, which are at most `most`. */
int64_t product_fewest_splits(const gpu_product *p);
int64_t product_splits(const gpu *g, const gpu_product *p, int64_t most);

/* Sets the tile and the splits that the cost model likes best. */
void product_choose(const gpu *g, gpu_product *p, int64_t most);

/* `right` is the filters, or for FORM_GRADIENT dy. The bias is optional. */
void product_run(gpu *g, const gpu_product *p, const float *source, const float *right,
                 const float *bias, float *result);

/* The same, where the splits go to `scratch` and are then added up. For NHWC. */
int64_t product_scratch_floats(const gpu_product *p);
void product_run_whole(gpu *g, const gpu_product *p, const float *source, const float *right,
                       const float *bias, float *result, float *scratch);

/* The cost model, in seconds. Its constants come from data sheets, and have not been fitted. */
double product_seconds(const gpu *g, const gpu_product *p);
double gpu_sweep_seconds(const gpu *g, double floats); /* one launch that moves them */
double gpu_multiply_seconds(const gpu *g, double multiplies);
