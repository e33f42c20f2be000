/* The parameters of binary_entropy.cl. */
#ifndef PLEAT_KERNEL_BINARY_ENTROPY
#define PLEAT_KERNEL_BINARY_ENTROPY

#include "backend/gpu/kernels/params.h"

typedef struct {
    int samples, outputs;
    int has_one_label;           /* rather than a truth and a weight for each output */
    int are_probabilities;       /* rather than logits */
    float own_share, even_share; /* a target is own_share * truth + even_share */
    float scale;                 /* of the gradient */
} binary_entropy_params;

#endif
