#include "formats/csv.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/arith.h"
#include "base/memory.h"

/* Commas come late, since they may also be decimal marks. */
#define DELIMITERS "\t;|,"

/* The delimiter is told from the first lines, which must reach past any titles. */
enum { SAMPLED_LINES = 64 };

static char find_delimiter(slice text)
{
    int64_t counts[UINT8_MAX + 1] = {0}, most = 0;
    for (int lines = 0; text.start && lines < SAMPLED_LINES;) {
        const slice line = slice_trim(slice_cut_line(&text));
        if (line.length > 0 && line.start[0] == '#' && text.length > 0)
            continue; /* a comment's punctuation says nothing of the rows after it */
        bool quoted = false;
        for (int64_t i = 0; i < line.length; i++) {
            quoted ^= line.start[i] == '"';
            counts[(uint8_t)line.start[i]] += !quoted;
        }
        lines += line.length > 0;
    }
    for (const char *c = DELIMITERS; *c; c++)
        most = max64(most, counts[(uint8_t)*c]);
    for (const char *c = DELIMITERS; *c && 16 * most > counts[' ']; c++)
        if (2 * counts[(uint8_t)*c] >= most)
            return *c;
    return ' ';
}

pleat_status csv_read(reader *in, csv_file *csv, pleat_error *error)
{
    *csv = (csv_file){.path = in->path, .line = 1};
    TRY(reader_text(in, MAX_LOADED_BYTES, &csv->text, error));
    csv->next = csv->text.chars;
    csv->end = csv->next + csv->text.length;
    /* Excel takes the delimiter from a first line such as sep=; */
    const char *text = csv->next;
    if (csv->text.length > 5 && strncasecmp(text, "sep=", 4) == 0 && strchr(DELIMITERS, text[4]) &&
        strchr("\r\n", text[5])) {
        csv->delimiter = text[4];
        csv->next += 5;
    } else {
        csv->delimiter = find_delimiter(slice_trim((slice){text, csv->end - text}));
    }
    return PLEAT_OK;
}

pleat_status csv_open(const char *path, csv_file *csv, pleat_error *error)
{
    *csv = (csv_file){0};
    reader in;
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK)
        status = reader_expect_text(&in, "a CSV file", error);
    if (status == PLEAT_OK)
        status = csv_read(&in, csv, error);
    reader_close(&in);
    return status;
}

void csv_close(csv_file *csv)
{
    free(csv->text.chars);
    *csv = (csv_file){0};
}

static bool is_blank(const csv_file *csv, char c)
{
    return c == ' ' || (c == '\t' && csv->delimiter != '\t');
}

static bool ends_field(const csv_file *csv, const char *at)
{
    return at == csv->end || *at == csv->delimiter || *at == '\n' || *at == '\r';
}

/* The quote that closes a field which opens at `at`, or NULL. */
static const char *closing_quote(const csv_file *csv, const char *at)
{
    while ((at = memchr(at + 1, '"', (size_t)(csv->end - at - 1))) && at + 1 < csv->end &&
           at[1] == '"')
        at++;
    return at;
}

/* Leaves csv->next at the delimiter or line end after the field. */
static pleat_status next_field(csv_file *csv, slice *field, pleat_error *error)
{
    const char *at = csv->next;
    while (at < csv->end && is_blank(csv, *at))
        at++;
    const char *start = at;
    if (at == csv->end || *at != '"') {
        while (!ends_field(csv, at))
            at++;
        csv->next = at;
        while (at > start && is_blank(csv, at[-1]))
            at--;
        *field = (slice){start, at - start};
        return PLEAT_OK;
    }
    const char *close = closing_quote(csv, start);
    for (at = close ? close + 1 : start; !ends_field(csv, at) && is_blank(csv, *at);)
        at++;
    if (!close || !ends_field(csv, at))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 ": a quoted field is not closed where it should be",
                    csv->path, csv->line);
    csv->next = at;
    for (at = start; at < close; at++)
        csv->line += *at == '\n';
    *field = slice_trim((slice){start + 1, close - start - 1});
    return PLEAT_OK;
}

static pleat_status grow(const csv_file *csv, csv_row *row, pleat_error *error)
{
    if (row->capacity >= MAX_CSV_COLUMNS)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: line %" PRId64 " is over the limit of %d columns",
                    csv->path, row->line, MAX_CSV_COLUMNS);
    const int64_t capacity = max64(2 * row->capacity, 1024);
    slice *grown = realloc(row->fields, (size_t)capacity * sizeof(slice));
    if (!grown)
        return FAIL_MEMORY(error, (size_t)capacity * sizeof(slice), csv->path);
    row->fields = grown;
    row->capacity = capacity;
    return PLEAT_OK;
}

static pleat_status read_line(csv_file *csv, csv_row *row, pleat_error *error)
{
    row->line = csv->line;
    row->text.start = csv->next;
    for (int64_t i = 0;; i++, csv->next++) {
        if (i == row->capacity)
            TRY(grow(csv, row, error));
        TRY(next_field(csv, &row->fields[i], error));
        if (row->fields[i].length > 0)
            row->count = i + 1;
        if (csv->next == csv->end || *csv->next != csv->delimiter)
            break;
    }
    row->text.length = csv->next - row->text.start;
    csv->next += csv->next < csv->end && *csv->next == '\r';
    csv->next += csv->next < csv->end && *csv->next == '\n';
    csv->line++;
    return PLEAT_OK;
}

pleat_status csv_next_row(csv_file *csv, csv_row *row, pleat_error *error)
{
    row->count = 0;
    while (row->count == 0 && csv->next < csv->end)
        TRY(read_line(csv, row, error));
    return PLEAT_OK;
}

/* Returns -1 or 1, and moves past a sign. */
static int read_sign(const char **at, const char *end)
{
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-' ? -1 : 1;
}

/* Appends digits to *number, and returns how many there were. */
static int64_t read_digits(const char **at, const char *end, double *number)
{
    const char *start = *at;
    for (; *at < end && **at >= '0' && **at <= '9'; ++*at)
        *number = *number * 10 + (**at - '0');
    return *at - start;
}

bool csv_number(slice field, double *value)
{
    const char *at = field.start, *end = at + field.length;
    const int sign = read_sign(&at, end);
    double digits = 0, exponent = 0;
    const int64_t whole = read_digits(&at, end, &digits);
    int64_t decimals = 0;
    if (at < end && (*at == '.' || *at == ',')) {
        at++;
        decimals = read_digits(&at, end, &digits);
    }
    if (at < end && (*at == 'e' || *at == 'E')) {
        at++;
        const int exponent_sign = read_sign(&at, end);
        if (read_digits(&at, end, &exponent) == 0)
            return false;
        exponent *= exponent_sign;
    }
    exponent -= (double)decimals;
    /* Rounding to a float makes 2.550000000000000000e+02 whole again. */
    *value = sign * (exponent == 0 ? digits : (float)(digits * pow(10, exponent)));
    return at == end && whole + decimals > 0 && isfinite((float)*value);
}

bool csv_is_error(slice field)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#NAME?",  "#NULL!",  "#NUM!",
                                         "#REF!", "#VALUE!", "#SPILL!", "#ERROR!", "#CALC!"};
    for (int64_t i = 0; i < COUNT_OF(errors); i++)
        if (slice_equals(field, errors[i]))
            return true;
    return false;
}

void csv_note_marks(csv_file *csv, slice number, int64_t line)
{
    const char *at = number.start, *end = at + number.length;
    while (at < end && (*at < '0' || *at > '9') && *at != '.' && *at != ',')
        at++;
    const bool starts_with_zero = at < end && *at == '0';
    double unused = 0;
    const int64_t whole = read_digits(&at, end, &unused);
    if (at == end || (*at != '.' && *at != ','))
        return;
    mark_usage *usage = *at++ == '.' ? &csv->point : &csv->comma;
    if (starts_with_zero || whole < 1 || whole > 3 || end - at != 3 ||
        read_digits(&at, end, &unused) != 3)
        usage->is_decimal = true;
    else if (!usage->doubtful.start)
        *usage = (mark_usage){usage->is_decimal, number, line};
}

pleat_status csv_check_marks(const csv_file *csv, pleat_error *error)
{
    const mark_usage *point = &csv->point, *comma = &csv->comma;
    const bool mixed = (point->is_decimal || point->doubtful.start) &&
                       (comma->is_decimal || comma->doubtful.start);
    /* Semicolons are what spreadsheets use where the comma is the decimal mark. */
    const bool lone_comma = !comma->is_decimal && csv->delimiter != ';';
    const mark_usage *suspect = comma->doubtful.start && (mixed || lone_comma) ? comma
                                : point->doubtful.start && mixed               ? point
                                                                               : NULL;
    if (!suspect)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: line %" PRId64 ": '%.*s' could have decimals or thousands; write numbers "
                "with a decimal point, and no mark between thousands",
                csv->path, suspect->line, SLICE_ARGS(suspect->doubtful));
}
