/* One NaN or infinity would spoil a whole tile of an FFT. So such pixels are left out, and the
 * results whose windows hold them get what the plain sum gives, from the signs alone. */
#pragma once

#include "filter/certify.h"

/* Marks of a pair: of the pixels that are +Inf and -Inf; of the results whose windows hold a NaN,
 * either of those, or any of the three; and of one filter's results that meet each sign. */
enum { UP, DOWN, NEAR_NAN, NEAR_UP, NEAR_DOWN, SPOILED, PLUS, MINUS, OUTLIER_MARKS };

void find_outliers(const pair_survey *pair, const marks found[OUTLIER_MARKS]);
void put_outliers(const pair_survey *pair, const marks found[OUTLIER_MARKS], int64_t filter);
