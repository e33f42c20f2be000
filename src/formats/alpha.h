/* From pixels with alpha to grey or RGB. */
#pragma once

#include <stdlib.h>

#include "formats/decoded_image.h"

/* Values within a small share of their range count as one: premultiplying leaves such noise. */
static inline bool is_same_shade(int64_t value, int64_t other, int64_t top)
{
    return llabs(value - other) <= top / 32;
}

/* Takes the last channel out, in place. If the colour is all but constant while alpha varies, the
 * drawing is in alpha alone, and is laid over white; or over black, if that colour is light. */
void remove_alpha(decoded_image *image);

/* The same for a mask, which is 0 where it is transparent. If all that shows is black, that becomes
 * white. Alpha is only dropped if it hides a whole drawing. */
void remove_mask_alpha(decoded_image *image);
