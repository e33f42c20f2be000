/* Choices of algorithms that must be the same in every run, though the context would time them. */
#pragma once

#include <stdbool.h>

/* While this is set, the cost model makes the choices of this thread. */
void conv_choose_untimed(bool untimed);
