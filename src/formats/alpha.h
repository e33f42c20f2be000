/* From pixels with alpha to grey or RGB. */
#pragma once

#include "formats/decoded_image.h"

/* Takes the last channel out, in place. If the colour is all but constant while alpha varies, the
 * drawing is in alpha alone, and is laid over white; or over black, if that colour is light. */
void remove_alpha(decoded_image *image);

/* The same for a mask, which is 0 where it is transparent. If all that shows is black, that becomes
 * white. Alpha is only dropped if it hides a whole drawing. */
void remove_mask_alpha(decoded_image *image);
