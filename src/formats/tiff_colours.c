#include "formats/tiff_colours.h"

#include <math.h>

enum { PHOTOMETRIC_DNG_LINEAR = 34892 };

static double from_inverted(const tiff_colours *c, const double *samples, int channel)
{
    return c->white - samples[0];
}

/* Programs widen 8 bits to a palette's 16 by 256 or by 257; the top byte undoes either. */
static double from_palette(const tiff_colours *c, const double *samples, int channel)
{
    return c->palette[channel][(int)samples[0]] >> 8;
}

static double from_inks(const tiff_colours *c, const double *samples, int channel)
{
    return (c->white - samples[channel]) * (c->white - samples[3]) / c->white;
}

static double dot(const double *a, const double *b)
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* To sRGB, white for white. `a` and `b` are in the units of the samples. */
static double from_lab(const tiff_colours *c, double lightness, double a, double b, int channel)
{
    static const double d50[] = {0.96422, 1, 0.82521};
    static const double linear_of_xyz[3][3] = {{3.1338561, -1.6168667, -0.4906146},
                                               {-0.9787684, 1.9161415, 0.0334540},
                                               {0.0719453, -0.2289914, 1.4052427}};
    const double unit = 256 / (c->white + 1), y = (100 * lightness / c->white + 16) / 116;
    double xyz[] = {y + a * unit / 500, y, y - b * unit / 200};
    for (int i = 0; i < 3; i++)
        xyz[i] = d50[i] *
                 (xyz[i] > 6.0 / 29 ? xyz[i] * xyz[i] * xyz[i] : 108.0 / 841 * (xyz[i] - 4.0 / 29));
    const double linear = fmin(fmax(dot(linear_of_xyz[channel], xyz), 0), 1);
    return c->white * (linear > 0.0031308 ? 1.055 * pow(linear, 1 / 2.4) - 0.055 : 12.92 * linear);
}

/* The file calls a and b unsigned, and holds them in two's complement. */
static double from_cie_lab(const tiff_colours *c, const double *samples, int channel)
{
    const double wrap = c->white + 1;
    return from_lab(c, samples[0], samples[1] - wrap * (2 * samples[1] >= wrap),
                    samples[2] - wrap * (2 * samples[2] >= wrap), channel);
}

/* In 16 bits, ICC's lightness reaches 100 at 0xff00. */
static double from_icc_lab(const tiff_colours *c, const double *samples, int channel)
{
    const double middle = (c->white + 1) / 2, lightest = middle * 255 / 128;
    return from_lab(c, samples[0] * c->white / lightest, samples[1] - middle, samples[2] - middle,
                    channel);
}

/* To linear RGB, with the primaries of sRGB and LogLuv's own white, X = Y = Z. */
static double from_xyz(const tiff_colours *c, const double *samples, int channel)
{
    static const double linear_of_xyz[3][3] = {
        {2.690, -1.276, -0.414}, {-1.022, 1.978, 0.044}, {0.061, -0.224, 1.163}};
    return dot(linear_of_xyz[channel], samples);
}

static pleat_status refuse(const tiff_decoder *d, const char *kind, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                "%s: its PhotometricInterpretation is %d, %s; convert it to grey or RGB", d->path,
                d->layout.photometric, kind);
}

static pleat_status find_palette(const tiff_decoder *d, tiff_colours *c, pleat_error *error)
{
    const tiff_layout *p = &d->layout;
    if (p->type.kind != ELEMENT_UNSIGNED || p->bits > 16 ||
        !TIFFGetField(d->tiff, TIFFTAG_COLORMAP, &c->palette[0], &c->palette[1], &c->palette[2]))
        return refuse(d, "a palette, but it has no ColorMap for its samples", error);
    int any_bits = 0;
    for (int i = 0; i < 3 << p->bits; i++)
        any_bits |= c->palette[i % 3][i / 3];
    if (any_bits > 0 && any_bits < 256)
        return refuse(d, "a palette, but its ColorMap is either all black or wrongly of 8 bits",
                      error);
    return PLEAT_OK;
}

static pleat_status choose(const tiff_decoder *d, tiff_colours *c, pleat_error *error)
{
    const tiff_layout *p = &d->layout;
    const bool is_unsigned = p->type.kind == ELEMENT_UNSIGNED && p->bits <= 32;
    uint16_t inks = INKSET_CMYK;
    *c = (tiff_colours){COLOURS_GREY, 1, 1, .convert = NULL};
    if (d->reads_labels &&
        (p->photometric == PHOTOMETRIC_MINISWHITE || p->photometric == PHOTOMETRIC_PALETTE))
        return PLEAT_OK;
    switch (p->photometric) {
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_MASK:
    case PHOTOMETRIC_LOGL:
        return PLEAT_OK;
    case PHOTOMETRIC_MINISWHITE:
        /* Other types have no level of black to count down from, so the result keeps the tag. */
        *c = is_unsigned ? (tiff_colours){COLOURS_GREY, 1, 1, .convert = from_inverted}
                         : (tiff_colours){COLOURS_INVERTED_GREY, 1, 1, .convert = NULL};
        return PLEAT_OK;
    case PHOTOMETRIC_RGB:
        *c = (tiff_colours){COLOURS_RGB, 3, 3, .convert = NULL};
        return PLEAT_OK;
    case PHOTOMETRIC_PALETTE:
        *c = (tiff_colours){COLOURS_RGB, 1, 3, .convert = from_palette};
        return find_palette(d, c, error);
    case PHOTOMETRIC_SEPARATED:
        *c = (tiff_colours){COLOURS_RGB, 4, 3, .convert = from_inks};
        TIFFGetField(d->tiff, TIFFTAG_INKSET, &inks);
        return inks == INKSET_CMYK && (is_unsigned || p->type.kind == ELEMENT_FLOAT)
                   ? PLEAT_OK
                   : refuse(d, "inks, but its InkSet or SampleFormat is not that of CMYK", error);
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
        *c = (tiff_colours){COLOURS_RGB, 3, 3,
                            .convert =
                                p->photometric == PHOTOMETRIC_CIELAB ? from_cie_lab : from_icc_lab};
        return is_unsigned && (p->bits == 8 || p->bits == 16)
                   ? PLEAT_OK
                   : refuse(d, "Lab, but not in 8 or 16 unsigned bits", error);
    case PHOTOMETRIC_LOGLUV:
        *c = (tiff_colours){COLOURS_RGB, 3, 3, .convert = from_xyz};
        return PLEAT_OK;
    case PHOTOMETRIC_CFA:
        return refuse(d, "a camera's mosaic of colours (CFA)", error);
    case PHOTOMETRIC_DNG_LINEAR:
        return refuse(d, "a camera's raw colours", error);
    default:
        return refuse(d, "which pleat does not know", error);
    }
}

pleat_status tiff_find_colours(const tiff_decoder *d, tiff_colours *colours, pleat_error *error)
{
    TRY(choose(d, colours, error));
    colours->white = d->layout.type.kind == ELEMENT_UNSIGNED ? ldexp(1, d->layout.bits) - 1 : 1;
    return d->layout.samples >= colours->samples
               ? PLEAT_OK
               : refuse(d, "for which its SamplesPerPixel are too few", error);
}
