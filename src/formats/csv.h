/* Rows and fields of delimited text, as spreadsheets, pandas and NumPy write it. */
#pragma once

#include "formats/text_file.h"

/* Start from {0}, and free `fields`. */
typedef struct {
    slice *fields; /* without outer blanks and quotes; a quote inside is still doubled */
    int64_t count; /* up to the last field that is not empty; 0 after the last row */
    int64_t capacity;
    int64_t line; /* where it starts, from 1 */
    slice text;
} csv_row;

/* How the numbers so far have used a point, or a comma. */
typedef struct {
    bool is_decimal; /* in some number, where it cannot be grouping thousands */
    slice doubtful;  /* the first in which it can, as in 1,250 */
    int64_t line;    /* of that */
} mark_usage;

typedef struct {
    const char *path;
    text_buffer text;
    const char *next, *end;
    int64_t line;
    char delimiter; /* comma, semicolon, tab or bar; or a space, for any run of them */
    mark_usage point, comma;
} csv_file;

/* Reads the file, which may be gzipped, and finds its delimiter. Call csv_close even on failure. */
pleat_status csv_open(const char *path, csv_file *csv, pleat_error *error);
/* The same from a file that is open, at its start, and known to be text. */
pleat_status csv_read(reader *in, csv_file *csv, pleat_error *error);
void csv_close(csv_file *csv);

/* The next row that has any content. Its fields are valid until csv_close. */
pleat_status csv_next_row(csv_file *csv, csv_row *row, pleat_error *error);

/* Reads a finite decimal number, with a point or a comma, whatever the locale. */
bool csv_number(slice field, double *value);

/* Whether a spreadsheet wrote the field in place of a value, as it does #DIV/0!. */
bool csv_is_error(slice field);

/* Note each number that may have a point or a comma. At the end, the check refuses a file in which
 * 1,250 or 1.250 could as well be over a thousand. */
void csv_note_marks(csv_file *csv, slice number, int64_t line);
pleat_status csv_check_marks(const csv_file *csv, pleat_error *error);
