/* Windows hold floats, so the builds for bf16 have no kernels. */
#include "kernels/windows.h"

#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const windows_kernels TYPED(windows) = {0};
#else
#include "kernels/isa/window_moves.h"
#include "kernels/isa/window_product.h"

const windows_kernels TYPED(windows) = {WINDOW_ROWS, copy_rows,       to_columns,      to_row,
                                        add_row,     multiply_panels, multiply_filters};
#endif
