/* The steps of a training run, in memory for the report and as rows of the CSV log. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static const char header[] =
    "step,epoch,loss,learning_rate,seconds,held_out_loss,held_out_accuracy\n";

static pleat_status remember(history *h, history_row row, pleat_error *error)
{
    if (h->count == h->capacity) {
        history_row *grown = realloc(h->rows, (size_t)(2 * h->capacity + 1024) * sizeof *grown);
        if (!grown)
            return OUT_OF_MEMORY(error, "the history of the run");
        h->rows = grown;
        h->capacity = 2 * h->capacity + 1024;
    }
    h->rows[h->count++] = row;
    return PLEAT_OK;
}

/* False unless the line is a whole row. Moves *line past it. */
static bool parse_row(char **line, history_row *row)
{
    double cells[7];
    for (int i = 0; i < 7; i++) {
        cells[i] = **line == ',' || **line == '\n' ? NAN : strtod(*line, line);
        if (*(*line)++ != (i < 6 ? ',' : '\n'))
            return false;
    }
    *row = (history_row){cells[0], cells[2], cells[4], cells[5], cells[6]};
    return true;
}

/* Rows past the checkpoint are of steps that are about to be taken again. */
static pleat_status keep_rows(history *h, char *text, int64_t step, pleat_error *error)
{
    if (strncmp(text, header, strlen(header)) != 0)
        return FAILURE(error, PLEAT_ERROR_DATA,
                       "%s is not a log that pleat wrote; give --log another name", h->path);
    char *end = text + strlen(header);
    history_row row;
    for (char *next = end; parse_row(&next, &row) && row.step <= (double)step; end = next) {
        TRY(remember(h, row, error));
        h->earlier_seconds = row.seconds;
    }
    return pleat_file_save(h->path, text, end - text, error);
}

pleat_status history_start(history *h, const char *path, int64_t step, pleat_error *error)
{
    *h = (history){.path = path};
    if (!path)
        return PLEAT_OK;
    if (step > 0 && access(path, F_OK) == 0) {
        char *text;
        size_t size;
        TRY(read_whole_file(path, &text, &size, error));
        const pleat_status status = keep_rows(h, text, step, error);
        free(text);
        TRY(status);
    } else {
        TRY(pleat_file_save(path, header, (int64_t)strlen(header), error));
    }
    h->log = fopen(path, "ae");
    return h->log ? PLEAT_OK
                  : FAILURE(error, PLEAT_ERROR_IO, "%s: cannot write: %s", path, strerror(errno));
}

pleat_status history_add(history *h, const pleat_progress *p, const pleat_evaluation *score,
                         pleat_error *error)
{
    const history_row row = {(double)p->step, p->step_loss, h->earlier_seconds + p->seconds,
                             score ? score->loss : NAN, score ? score->accuracy : NAN};
    TRY(remember(h, row, error));
    if (!h->log)
        return PLEAT_OK;
    fprintf(h->log, "%" PRId64 ",%" PRId64 ",%.6g,%.6g,%.3f", p->step, p->epoch, row.loss,
            p->learning_rate, row.seconds);
    if (score)
        fprintf(h->log, ",%.6g,%.6g\n", score->loss, score->accuracy);
    else
        fputs(",,\n", h->log);
    if (fflush(h->log) == 0)
        return PLEAT_OK;
    return FAILURE(error, PLEAT_ERROR_IO, "%s: cannot write: %s", h->path, strerror(errno));
}

void history_free(history *h)
{
    if (h->log)
        fclose(h->log);
    free(h->rows);
}
