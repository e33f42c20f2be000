#include "formats/alpha.h"

static int64_t value_at(const decoded_image *image, int64_t at)
{
    return image->value_bytes == 1 ? ((const uint8_t *)image->pixels)[at]
                                   : ((const uint16_t *)image->pixels)[at];
}

static void set_value(const decoded_image *image, int64_t at, int64_t value)
{
    if (image->value_bytes == 1)
        ((uint8_t *)image->pixels)[at] = (uint8_t)value;
    else
        ((uint16_t *)image->pixels)[at] = (uint16_t)value;
}

static bool is_flat(const decoded_image *image, int64_t channel, int64_t top)
{
    const int64_t first = value_at(image, channel), end = shape_values(image->shape);
    for (int64_t at = channel; at < end; at += image->shape.c)
        if (!is_same_shade(value_at(image, at), first, top))
            return false;
    return true;
}

void remove_alpha(decoded_image *image)
{
    const int64_t top = image->value_bytes == 1 ? UINT8_MAX : UINT16_MAX;
    const int64_t colours = image->shape.c - 1, pixels = shape_pixels(image->shape);
    bool drawn_in_alpha = true;
    int64_t brightness = 0;
    for (int64_t c = 0; c < colours; c++) {
        drawn_in_alpha = drawn_in_alpha && is_flat(image, c, top);
        brightness += value_at(image, c);
    }
    drawn_in_alpha = drawn_in_alpha && !is_flat(image, colours, top);
    const int64_t background = 2 * brightness > colours * top ? 0 : top;

    const decoded_image from = *image;
    for (int64_t i = 0; i < pixels; i++) {
        const int64_t alpha = value_at(&from, i * from.shape.c + colours);
        for (int64_t c = 0; c < colours; c++) {
            int64_t value = value_at(&from, i * from.shape.c + c);
            if (drawn_in_alpha)
                value = (value * alpha + background * (top - alpha) + top / 2) / top;
            set_value(&from, i * colours + c, value);
        }
    }
    image->shape.c = colours;
}

void remove_mask_alpha(decoded_image *image)
{
    const decoded_image from = *image;
    const int64_t colours = from.shape.c - 1, pixels = shape_pixels(from.shape);
    int64_t shown = 0, shown_bits = 0;
    bool has_drawing = false;
    for (int64_t i = 0; i < pixels; i++) {
        const bool shows = value_at(&from, i * from.shape.c + colours) > 0;
        shown += shows;
        for (int64_t c = 0; c < colours; c++) {
            const int64_t value = value_at(&from, i * from.shape.c + c);
            shown_bits |= shows ? value : 0;
            has_drawing |= value != value_at(&from, c);
        }
    }
    const bool obeys_alpha = shown < pixels && (shown > 0 || !has_drawing);
    const int64_t top = from.value_bytes == 1 ? UINT8_MAX : UINT16_MAX;
    for (int64_t i = 0; i < pixels; i++) {
        const bool shows = value_at(&from, i * from.shape.c + colours) > 0;
        for (int64_t c = 0; c < colours; c++) {
            const int64_t value = value_at(&from, i * from.shape.c + c);
            set_value(&from, i * colours + c,
                      !obeys_alpha ? value
                      : !shows     ? 0
                      : shown_bits ? value
                                   : top);
        }
    }
    image->shape.c = colours;
}
