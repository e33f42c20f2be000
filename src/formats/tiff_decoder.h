/* The samples of a TIFF's pages as they are stored, decoded a row or a tile at a time. */
#pragma once

#include "formats/raster.h"
#include "formats/tiff_stream.h"

typedef struct {
    uint64_t directory; /* its offset */
    int64_t shift;      /* bytes from the directory's pixels to those of a page that has none */
} tiff_place;

typedef struct {
    uint32_t h, w, block_h, block_w; /* a block is a tile or a strip */
    /* Of what decoding gives, which for YCbCr is RGB, and for LogLuv XYZ. */
    uint16_t samples, bits, photometric;
    element_type type; /* of 2 bytes if the bits are packed */
    bool tiled, interleaved;
    bool through_rgba; /* libtiff's RGBA interface, which alone undoes subsampling */
    int orientation;
    int64_t unit_bytes; /* of what is decoded at once: a tile, a row, or in RGBA a strip */
} tiff_layout;

typedef struct {
    const char *path;
    tiff_stream stream;
    TIFF *tiff;
    tiff_layout layout;
    bool reads_labels; /* so a grey or palette sample is a number, not a shade */
    tiff_place place;  /* where reading stands; {0} for nowhere */
    TIFFRGBAImage *rgba;
    char *unit;
    struct {
        int64_t plane, top, left; /* the plane is -1 if nothing is held */
        int64_t row_bytes;
        bool absent; /* from a sparse file */
    } held;
} tiff_decoder;

/* Leaves libtiff at the first directory. Close it even on failure; closing accepts {0}. */
pleat_status tiff_decoder_open(tiff_decoder *d, const char *path, pleat_error *error);
void tiff_decoder_close(tiff_decoder *d);

/* Moves libtiff to the next directory, or to any. */
pleat_status tiff_decoder_advance(tiff_decoder *d, pleat_error *error);
pleat_status tiff_decoder_seek(tiff_decoder *d, uint64_t directory, pleat_error *error);

/* Sets the layout from the directory that libtiff has just read. */
pleat_status tiff_decoder_describe(tiff_decoder *d, pleat_error *error);

/* Finds truncation before any work is done. Gives the memory that decoding the page will take. */
pleat_status tiff_decoder_measure(const tiff_decoder *d, int64_t *bytes, pleat_error *error);

/* Gets ready to read a page. */
pleat_status tiff_decoder_go_to(tiff_decoder *d, tiff_place place, pleat_error *error);

/* One sample of some pixels that lie in one block. Those that match `no_data` come as NaN. If the
 * file leaves the block out they are no-data too, or 0 where `no_data` is NULL. */
pleat_status tiff_decoder_read(tiff_decoder *d, int64_t sample, int64_t y, range columns,
                               const double *no_data, void *to, pleat_error *error);
