/* Banks from .npy files, images and text matrices. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"
#include "filter/bank.h"
#include "formats/array.h"
#include "formats/csv.h"
#include "formats/fits.h"
#include "formats/scans/nifti_header.h"
#include "formats/signature.h"

static pleat_status check_sizes(const char *path, const int64_t *shape, int rank,
                                pleat_error *error)
{
    const sizes_text text = format_sizes(shape, rank);
    if (rank < 2 || rank > 4)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: filters are RxS, KxRxS or KxTxRxS, not %s", path,
                    text.chars);
    int64_t count;
    const bool sized = checked_product(shape, rank, &count);
    if (!sized || count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a bank of %s is %s", path, text.chars,
                    sized ? "empty; it needs a filter" : "too large; the header may be damaged");
    return PLEAT_OK;
}

static pleat_status bank_of_sizes(const char *path, const int64_t *shape, int rank,
                                  pleat_filter_bank **bank, pleat_error *error)
{
    const pleat_filter_bank head = {rank > 2 ? shape[0] : 1,
                                    rank > 3 ? shape[1] : 1,
                                    shape[rank - 2],
                                    shape[rank - 1],
                                    rank == 4,
                                    .is_lone = rank == 2};
    if (head.k * bank_filter_weights(&head) * (int64_t)sizeof(double) > MAX_LOADED_BYTES)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a bank of %s is over the limit of %d GiB", path,
                    format_sizes(shape, rank).chars, (int)(MAX_LOADED_BYTES >> 30));
    return bank_alloc(&head, bank, error);
}

/* Weights keep all their digits, which the readers of data sets would round to floats. */
static pleat_status read_npy(reader *in, pleat_filter_bank **bank, pleat_error *error)
{
    file_array array = {0};
    TRY(npy_read_header(in, &array, error));
    TRY(check_sizes(in->path, array.shape, array.rank, error));
    checked_product(array.shape, array.rank, &array.count);
    TRY(reader_expect(in, array.count * array.type.size, error));
    TRY(bank_of_sizes(in->path, array.shape, array.rank, bank, error));
    for (int64_t i = 0; i < array.count; i++) {
        char element[sizeof(double)];
        TRY(reader_bytes(in, element, array.type.size, error));
        int64_t at = array.column_major ? 0 : i;
        for (int64_t axis = 0, rest = i; array.column_major && axis < array.rank;
             rest /= array.shape[axis++])
            at = at * array.shape[axis] + rest % array.shape[axis];
        (*bank)->weights[at] = element_to_double(array.type, element);
    }
    return reader_finish(in, error);
}

/* Axes of size 1 in front say nothing here: radio images have two of them. The third axis of a
 * NIfTI file is one of space, and never of filters. */
static pleat_status take_image(const raster *image, pleat_filter_bank **bank, pleat_error *error)
{
    const raster_shape *s = &image->shape;
    if (s->channels > 1)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: has %" PRId64 " samples in each pixel, and a kernel has one; save it as "
                    "grey pages, as tifffile does with photometric='minisblack'",
                    image->path, s->channels);
    int64_t all[PLEAT_MAX_RANK];
    int rank = raster_sizes(s, all);
    const int64_t *shape = all;
    for (; rank > 2 && shape[0] == 1; rank--)
        shape++;
    TRY(check_sizes(image->path, shape, rank, error));
    TRY(bank_of_sizes(image->path, shape, rank, bank, error));
    (*bank)->origin = image->format == RASTER_NIFTI ? BANK_OF_NIFTI : BANK_OF_IMAGE;
    if (image->format == RASTER_NIFTI && rank == 3) {
        (*bank)->t = (*bank)->k;
        (*bank)->k = 1;
        (*bank)->is_3d = (*bank)->is_lone = true;
    }
    /* Floats are widened where they were read, from the last on. */
    for (int64_t plane = 0; plane < s->pages; plane++) {
        double *const weights = (*bank)->weights + plane * s->h * s->w;
        TRY(image->read(image, plane, (range){0, s->h}, (char *)weights, s->w * s->value_bytes,
                        error));
        for (int64_t i = s->h * s->w - 1; s->value_bytes == 4 && i >= 0; i--)
            weights[i] = real_at(weights, 4, i);
    }
    return PLEAT_OK;
}

static pleat_status read_image(const char *path, pleat_filter_bank **bank, pleat_error *error)
{
    raster image;
    pleat_status status = raster_open(path, PLEAT_CHANNELS_AUTO, &image, error);
    if (status == PLEAT_OK)
        status = take_image(&image, bank, error);
    raster_close(&image);
    return status;
}

/* With a decimal point or comma, or as a fraction such as 1/9. */
static bool parse_weight(slice field, double *weight)
{
    char text[128];
    int64_t length = 0;
    for (int64_t i = 0; i < field.length; i++) {
        const bool minus = field.length - i >= 3 && !memcmp(field.start + i, "\xe2\x88\x92", 3);
        if (length == COUNT_OF(text))
            return false;
        text[length++] = minus ? '-' : field.start[i] == ',' ? '.' : field.start[i];
        i += minus ? 2 : 0;
    }
    slice below = {text, length};
    double divisor = 1;
    if (!slice_to_real(slice_cut(&below, "/"), weight) ||
        (below.start && !slice_to_real(below, &divisor)) || divisor == 0)
        return false;
    *weight /= divisor;
    return true;
}

/* A spreadsheet's errors start with # too. In other languages they differ, but are one word in
 * capitals, and the cells beside them are numbers. */
static bool is_comment(const csv_row *row)
{
    const slice first = row->fields[0];
    if (first.length == 0 || first.start[0] != '#' || csv_is_error(first))
        return false;
    bool has_capital = false;
    for (int64_t i = 1; i < first.length; i++) {
        if (first.start[i] == ' ' || (first.start[i] >= 'a' && first.start[i] <= 'z'))
            return true;
        has_capital |= first.start[i] >= 'A' && first.start[i] <= 'Z';
    }
    return !has_capital || row->count == 1 || !parse_weight(row->fields[1], &(double){0});
}

static pleat_status next_matrix_row(csv_file *csv, csv_row *row, pleat_error *error)
{
    do
        TRY(csv_next_row(csv, row, error));
    while (row->count > 0 && is_comment(row));
    return PLEAT_OK;
}

static pleat_status measure_matrix(csv_file csv, csv_row *row, int64_t *r, int64_t *s,
                                   pleat_error *error)
{
    int64_t first_line = 0, last_line = 0;
    for (*r = *s = 0;; ++*r) {
        TRY(next_matrix_row(&csv, row, error));
        if (row->count == 0)
            break;
        for (int64_t j = 0; j < row->count; j++)
            if (!parse_weight(row->fields[j], &(double){0}))
                return FAIL(error, PLEAT_ERROR_DATA,
                            "%s: line %" PRId64 ": '%.*s' is not a finite number; a matrix has "
                            "only numbers, and comment lines that start with #",
                            csv.path, row->line, SLICE_ARGS(row->fields[j]));
        if (*r == 0) {
            *s = row->count;
            first_line = row->line;
        }
        if (row->count != *s)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: the matrix is ragged: line %" PRId64 " has %" PRId64
                        " numbers, but line %" PRId64 " has %" PRId64,
                        csv.path, row->line, row->count, first_line, *s);
        if (*r >= 2 && last_line == first_line + *r - 1 && row->line > last_line + 1)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: line %" PRId64 " seems to start a second matrix; close the gap "
                        "before it, or save several filters as a KxRxS .npy",
                        csv.path, row->line);
        last_line = row->line;
    }
    return *r ? PLEAT_OK
              : FAIL(error, PLEAT_ERROR_DATA, "%s: is empty; it needs a matrix", csv.path);
}

/* pandas writes 0, 1, 2... above a matrix. */
static bool numbers_columns(const csv_row *row)
{
    for (int64_t j = 0; j < row->count; j++)
        if (!slice_equals(row->fields[j], format_sizes(&j, 1).chars))
            return false;
    return row->count >= 3;
}

static pleat_status parse_matrix(csv_file *csv, csv_row *row, pleat_filter_bank **bank,
                                 pleat_error *error)
{
    int64_t r, s;
    TRY(measure_matrix(*csv, row, &r, &s, error));
    TRY(bank_alloc(&(pleat_filter_bank){1, 1, r, s, .is_lone = true}, bank, error));
    bool could_be_column = csv->delimiter == ',' && s == 2 && r > 2;
    for (int64_t i = 0; i < r; i++) {
        TRY(next_matrix_row(csv, row, error));
        could_be_column = could_be_column && parse_weight(slice_trim(row->text), &(double){0}) &&
                          !memchr(row->text.start, '/', (size_t)row->text.length);
        if (i == 0 && r > 1 && r != s && numbers_columns(row))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: line %" PRId64 " could be a header that numbers the columns; remove "
                        "it, or write its 0 as 0.0 if it holds weights",
                        csv->path, row->line);
        for (int64_t j = 0; j < s; j++) {
            parse_weight(row->fields[j], &(*bank)->weights[i * s + j]);
            csv_note_marks(csv, row->fields[j], row->line);
        }
    }
    if (could_be_column)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: '%.*s' could be two numbers or one; put a blank after each comma, or "
                    "write decimal points",
                    csv->path, SLICE_ARGS(row->text));
    return csv_check_marks(csv, error);
}

static pleat_status read_content(reader *in, pleat_filter_bank **bank, pleat_error *error)
{
    if (is_npy(in))
        return read_npy(in, bank, error);
    if (is_fits(in) || is_nifti(in) || signature_of(in->head, in->head_size).kind == CONTENT_TIFF)
        return read_image(in->path, bank, error);
    TRY(reader_expect_text(in, "a .npy, TIFF, FITS or NIfTI file, or a text matrix", error));
    csv_file csv;
    csv_row row = {0};
    pleat_status status = csv_read(in, &csv, error);
    if (status == PLEAT_OK)
        status = parse_matrix(&csv, &row, bank, error);
    free(row.fields);
    csv_close(&csv);
    return status;
}

pleat_status bank_open(const char *source, pleat_filter_bank **bank, pleat_error *error)
{
    *bank = NULL;
    if (access(source, F_OK) != 0 && errno == ENOENT) {
        TRY(bank_of_name(source, bank, error));
        return *bank ? PLEAT_OK
                     : FAIL(error, PLEAT_ERROR_IO,
                            "%s: no such file, and not one of gaussian, box, sobel, sobel-x, "
                            "sobel-y, sobel-z, laplacian and gabor",
                            source);
    }
    reader in;
    pleat_status status = reader_open(source, &in, error);
    if (status == PLEAT_OK)
        status = read_content(&in, bank, error);
    reader_close(&in);
    TRY(status);
    status = bank_check_finite(*bank, error);
    if (status != PLEAT_OK)
        error_prefix(error, "%s", source);
    return status;
}
