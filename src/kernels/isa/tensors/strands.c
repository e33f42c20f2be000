/* Strands hold floats, so the builds for bf16 have no kernels. */
#include "kernels/strands.h"

#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const strands_kernels TYPED(strands) = {0};
#else
#include "kernels/isa/strand_gather.h"
#include "kernels/isa/strand_product.h"

const strands_kernels TYPED(strands) = {
    {PLAIN_ROWS, TRIO_ROWS}, {PLAIN_LINES, LANES}, gather_strands, extremes_of, multiply_strands};
#endif
