/* Rows and fields of delimited text, as spreadsheets, pandas and NumPy write it. */
#pragma once

#include "io/text_file.h"

/* Start from {0}, and free `fields`. */
typedef struct {
    slice *fields; /* without outer blanks and quotes; a quote inside is still doubled */
    int64_t count; /* up to the last field that is not empty; 0 after the last row */
    int64_t capacity;
    int64_t line; /* where it starts, from 1 */
    slice text;
} csv_row;

typedef struct {
    const char *path;
    text_buffer text;
    const char *next, *end;
    int64_t line;
    char delimiter; /* comma, semicolon, tab or bar; or a space, for any run of them */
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
