/* Rearranging matrices. Transposition goes a square of LANES x LANES at a time. */
#include "kernels/isa/nines.h"

/* Walks the lines of a transposition without dividing. */
typedef struct {
    int64_t offset, left; /* of the next line; lines left in its period */
} line_cursor;

INLINE int64_t next_line(const transposition *t, line_cursor *cursor)
{
    const int64_t offset = cursor->offset;
    cursor->offset += t->minor;
    if (--cursor->left == 0) {
        cursor->offset += t->major - t->period * t->minor;
        cursor->left = t->period;
    }
    return offset;
}

/* Reads `rows` x `cols`, and writes lines of `length`; each is at most LANES. */
INLINE void square_to_lines(const transposition *t, const float *matrix, int64_t rows, int64_t cols,
                            float *lines, int64_t length, line_cursor *cursor)
{
    vec square[LANES];
    FOR_UNROLLED (i, LANES)
        square[i] = i < rows ? vec_load_n(matrix + i * t->row_stride, cols) : vec_zero();
    vec_transpose(square);
    FOR_UNROLLED (j, LANES)
        if (j < cols)
            vec_store_n(lines + next_line(t, cursor), square[j], length);
}

INLINE void square_from_lines(const transposition *t, float *matrix, int64_t rows, int64_t cols,
                              const float *lines, line_cursor *cursor)
{
    vec square[LANES];
    FOR_UNROLLED (j, LANES)
        square[j] = j < cols ? vec_load_n(lines + next_line(t, cursor), rows) : vec_zero();
    vec_transpose(square);
    FOR_UNROLLED (i, LANES)
        if (i < rows)
            vec_store_n(matrix + i * t->row_stride, square[i], cols);
}

INLINE void nine_columns_to_lines(const float *matrix, float *lines, int64_t line_stride)
{
    vec columns[NINE];
    load_nine_columns(matrix, columns);
    FOR_UNROLLED (i, NINE)
        vec_store(lines + i * line_stride, columns[i]);
}

enum { COLOURS = 3 };

/* Three rows would leave most of a square empty. The last pixels may be done twice. */
static void colours_to_pixels(const float *planes, int64_t plane, int64_t count, float *pixels)
{
    ivec places[COLOURS], colours[COLOURS];
    FOR_UNROLLED (i, COLOURS) {
        FOR_UNROLLED (lane, LANES) {
            places[i][lane] = (int32_t)(i * LANES + lane) / COLOURS;
            colours[i][lane] = (int32_t)(i * LANES + lane) % COLOURS;
        }
    }
    for (int64_t done = 0; done < count; done += LANES) {
        const int64_t at = min64(done, count - LANES);
        FOR_UNROLLED (i, COLOURS) {
            vec mixed = vec_permute(vec_load(planes + at), places[i]);
            FOR_UNROLLED (c, COLOURS - 1)
                mixed = vec_select(colours[i] == (int32_t)c + 1,
                                   vec_permute(vec_load(planes + (c + 1) * plane + at), places[i]),
                                   mixed);
            vec_store(pixels + at * COLOURS + i * LANES, mixed);
        }
    }
}

void KERNEL(to_lines)(const transposition *shape, const float *matrix, float *lines)
{
    if (shape->rows == COLOURS && shape->minor == COLOURS && shape->padded_rows <= COLOURS &&
        shape->period == shape->cols && shape->cols >= LANES) {
        colours_to_pixels(matrix, shape->row_stride, shape->cols, lines);
        return;
    }
    if (shape->cols == NINE && shape->row_stride == NINE && shape->period == NINE &&
        shape->rows % LANES == 0 && shape->padded_rows <= shape->rows) {
        for (int64_t row = 0; row < shape->rows; row += LANES)
            nine_columns_to_lines(matrix + row * NINE, lines + row, shape->minor);
        return;
    }
    const transposition t = *shape;
    const int64_t height = max64(t.rows, t.padded_rows);
    for (int64_t row = 0; row < height; row += LANES) {
        const float *from = matrix + min64(row, t.rows) * t.row_stride;
        line_cursor cursor = {row, t.period};
        int64_t col = 0;
        if (row + LANES <= t.rows)
            for (; col + LANES <= t.cols; col += LANES)
                square_to_lines(&t, from + col, LANES, LANES, lines, LANES, &cursor);
        for (; col < t.cols; col += LANES)
            square_to_lines(&t, from + col, t.rows - row, t.cols - col, lines, height - row,
                            &cursor);
    }
}

void KERNEL(from_lines)(const transposition *shape, const float *lines, float *matrix)
{
    const transposition t = *shape;
    for (int64_t row = 0; row < t.rows; row += LANES) {
        float *to = matrix + row * t.row_stride;
        line_cursor cursor = {row, t.period};
        int64_t col = 0;
        if (row + LANES <= t.rows)
            for (; col + LANES <= t.cols; col += LANES)
                square_from_lines(&t, to + col, LANES, LANES, lines, &cursor);
        for (; col < t.cols; col += LANES)
            square_from_lines(&t, to + col, t.rows - row, t.cols - col, lines, &cursor);
    }
}

void KERNEL(copy_panels)(const float *matrix, int64_t rows, int64_t row_stride, int64_t cols,
                         float *panels, int64_t width, int64_t panel_stride)
{
    for (int64_t row = 0; row < rows; row++, matrix += row_stride, panels += width) {
        float *to = panels;
        for (int64_t col = 0, left = width; col < cols; col += LANES, to += LANES) {
            vec_store(to, vec_load_n(matrix + col, cols - col));
            if ((left -= LANES) == 0) {
                to += panel_stride - width;
                left = width;
            }
        }
    }
}
