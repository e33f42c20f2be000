/* The steps of a training run, in memory for the report and as rows of the CSV log. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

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

/* Whether the last rows give the checkpoint's mean loss, to the six digits that they have. */
static bool leads_to(const history *h, const run_start *start)
{
    const int64_t epoch_steps = (start->images - 1) / start->batch + 1,
                  steps = (start->step - 1) % epoch_steps + 1;
    if (h->count < steps || h->rows[h->count - 1].step != (double)start->step)
        return false;
    double sum = 0, images = 0;
    for (const history_row *row = h->rows + h->count - steps; row < h->rows + h->count; row++) {
        const double batch = fmin((double)start->batch, (double)start->images - images);
        sum += batch * row->loss;
        images += batch;
    }
    return fabs(sum / images - start->loss) <= 6e-6 * fabs(start->loss);
}

/* Rows past the checkpoint are of steps that are about to be taken again. */
static pleat_status keep_rows(history *h, char *text, const run_start *start, pleat_error *error)
{
    char *end = text + strlen(LOG_HEADER);
    history_row row;
    for (char *next = end; parse_row(&next, &row) && row.step <= (double)start->step; end = next)
        TRY(remember(h, row, error));
    if (h->count > 0 && start->batch > 0 && leads_to(h, start)) {
        h->earlier_seconds = h->rows[h->count - 1].seconds;
        h->kept_bytes = end - text;
    } else {
        h->count = 0;
    }
    return PLEAT_OK;
}

static bool is_longer_than(const char *path, size_t bytes)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && (size_t)file.st_size > bytes;
}

pleat_status history_start(history *h, const char *path, const run_start *start, bool overwrite,
                           pleat_error *error)
{
    *h = (history){.path = path};
    if (!path || overwrite || !is_longer_than(path, 0))
        return PLEAT_OK;
    if (!file_has_at(path, 0, LOG_HEADER))
        return FAILURE(error, PLEAT_ERROR_DATA,
                       "%s is not a log that pleat wrote; give --log another name", path);
    if (!is_longer_than(path, strlen(LOG_HEADER)))
        h->kept_bytes = strlen(LOG_HEADER);
    if (h->kept_bytes > 0 || start->step == 0)
        return PLEAT_OK;
    char *text;
    size_t size;
    TRY(read_whole_file(path, &text, &size, error));
    const pleat_status status =
        size < strlen(LOG_HEADER) ? PLEAT_OK : keep_rows(h, text, start, error);
    free(text);
    return status;
}

static pleat_status cannot_write(const history *h, pleat_error *error)
{
    return FAILURE(error, PLEAT_ERROR_IO, "%s: cannot write: %s", h->path, strerror(errno));
}

static pleat_status move_old_log(history *h, pleat_error *error)
{
    char target[PATH_MAX];
    struct stat link;
    const bool is_link = lstat(h->path, &link) == 0 && S_ISLNK(link.st_mode);
    const char *path = is_link && realpath(h->path, target) ? target : h->path;
    const printable_text moved = numbered_path(path, "old", free_path_number(path, "old"));
    if (rename(path, moved.chars) != 0)
        return cannot_write(h, error);
    h->old_log = moved;
    return PLEAT_OK;
}

static pleat_status open_log(history *h, pleat_error *error)
{
    if (h->kept_bytes > 0 && truncate(h->path, h->kept_bytes) != 0)
        return cannot_write(h, error);
    if (h->kept_bytes == 0 && is_longer_than(h->path, 0))
        TRY(move_old_log(h, error));
    h->log = fopen(h->path, "ae");
    if (!h->log)
        return cannot_write(h, error);
    if (h->kept_bytes == 0)
        fputs(LOG_HEADER, h->log);
    return PLEAT_OK;
}

void history_drop_old_log(history *h)
{
    if (file_has_at(h->old_log.chars, 0, LOG_HEADER) && unlink(h->old_log.chars) == 0)
        h->old_log.chars[0] = '\0';
}

pleat_status history_add(history *h, const pleat_progress *p, const pleat_evaluation *score,
                         pleat_error *error)
{
    const history_row row = {(double)p->step, p->step_loss, h->earlier_seconds + p->seconds,
                             score ? score->loss : NAN, score ? score->accuracy : NAN};
    TRY(remember(h, row, error));
    if (!h->path)
        return PLEAT_OK;
    if (!h->log)
        TRY(open_log(h, error));
    fprintf(h->log, "%" PRId64 ",%" PRId64 ",%.6g,%.6g,%.3f", p->step, p->epoch, row.loss,
            p->learning_rate, row.seconds);
    if (score && score->classes > 0)
        fprintf(h->log, ",%.6g,%.6g\n", score->loss, score->accuracy);
    else if (score)
        fprintf(h->log, ",%.6g,\n", score->loss);
    else
        fputs(",,\n", h->log);
    return fflush(h->log) == 0 || has_lost_its_reader(h->log) ? PLEAT_OK : cannot_write(h, error);
}

void history_free(history *h)
{
    if (h->old_log.chars[0])
        notice("the earlier file at %s is now %s", h->path, h->old_log.chars);
    if (h->log)
        fclose(h->log);
    free(h->rows);
    pleat_free(h->timeline);
}
