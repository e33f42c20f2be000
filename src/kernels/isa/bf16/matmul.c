/* Products of pairs. */
#include "kernels/isa/matmul.h"

void TYPED(matmul_pairs)(const matmul *m)
{
    multiply(m);
}
