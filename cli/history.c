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

#define COLUMNS "step,epoch,loss,learning_rate,seconds,held_out_loss,held_out_accuracy"

/* The columns of the task's own scores follow these. */
enum { STEP, EPOCH, LOSS, RATE, SECONDS, HELD_OUT_LOSS, HELD_OUT_ACCURACY, TASK_SCORES };
enum { MOST_COLUMNS = TASK_SCORES + 255 }; /* as many classes as a segmenter may have */

/* The first of those. A classifier has one only if its classes are weighted. */
static const char *const score_columns[] = {[PLEAT_TASK_AUTO] = "",
                                            [PLEAT_TASK_CLASSIFY] = ",held_out_balanced_accuracy",
                                            [PLEAT_TASK_SEGMENT] = ",held_out_dice",
                                            [PLEAT_TASK_IMAGE] = ",held_out_psnr",
                                            [PLEAT_TASK_MULTILABEL] = ",held_out_f1",
                                            [PLEAT_TASK_REGRESSION] = ",held_out_mae"};

static double task_score(const pleat_evaluation *score, int64_t column)
{
    const double firsts[] = {[PLEAT_TASK_CLASSIFY] = score->balanced_accuracy,
                             [PLEAT_TASK_SEGMENT] = score->dice,
                             [PLEAT_TASK_IMAGE] = score->psnr,
                             [PLEAT_TASK_MULTILABEL] = score->f1,
                             [PLEAT_TASK_REGRESSION] = score->mean_of_numbers.mae};
    return column == 0 ? firsts[score->task] : score->class_dice[column];
}

bool is_training_log(const char *path)
{
    for (int task = PLEAT_TASK_AUTO; task <= PLEAT_TASK_REGRESSION; task++) {
        printable_text header = {COLUMNS};
        append_text(&header, "%s%s", score_columns[task],
                    task == PLEAT_TASK_SEGMENT ? ",dice_1" : "\n");
        if (file_has_at(path, 0, header.chars))
            return true;
    }
    return false;
}

/* Classes go by their numbers, since a log holds none of the users' text. */
static void name_columns(history *h, const run_start *start)
{
    const int64_t task = start->model->task == PLEAT_TASK_CLASSIFY && !start->weighs_classes
                             ? PLEAT_TASK_AUTO
                             : start->model->task;
    h->score_count = task == PLEAT_TASK_SEGMENT ? start->model->labels : task != PLEAT_TASK_AUTO;
    append_text(&h->header, COLUMNS "%s", score_columns[task]);
    for (int64_t k = 1; k < h->score_count; k++)
        append_text(&h->header, ",dice_%" PRId64, k);
    append_text(&h->header, "\n");
}

static void forget_rows(history *h)
{
    while (h->count > 0)
        free(h->rows[--h->count].task_scores);
}

/* Keeps a copy of the row's task_scores. */
static pleat_status remember(history *h, history_row row, pleat_error *error)
{
    if (h->count == h->capacity) {
        history_row *grown = realloc(h->rows, (size_t)(2 * h->capacity + 1024) * sizeof *grown);
        if (!grown)
            return OUT_OF_MEMORY(error, "the history of the run");
        h->rows = grown;
        h->capacity = 2 * h->capacity + 1024;
    }
    const double *scores = row.task_scores;
    const size_t bytes = (size_t)h->score_count * sizeof *scores;
    if (scores && !(row.task_scores = malloc(bytes)))
        return OUT_OF_MEMORY(error, "the history of the run");
    if (scores)
        memcpy(row.task_scores, scores, bytes);
    h->rows[h->count++] = row;
    return PLEAT_OK;
}

/* False unless the line is a whole row. Moves *line past it. */
static bool parse_row(char **line, int64_t count, double *cells)
{
    for (int64_t i = 0; i < count; i++) {
        cells[i] = **line == ',' || **line == '\n' ? NAN : strtod(*line, line);
        if (*(*line)++ != (i + 1 < count ? ',' : '\n'))
            return false;
    }
    return true;
}

static history_row row_of(const history *h, double *cells)
{
    const bool has_scores = h->score_count > 0 && !isnan(cells[TASK_SCORES]);
    return (history_row){cells[STEP],
                         cells[EPOCH],
                         cells[LOSS],
                         cells[SECONDS],
                         cells[HELD_OUT_LOSS],
                         cells[HELD_OUT_ACCURACY],
                         has_scores ? cells + TASK_SCORES : NULL};
}

/* Whether the last rows give the checkpoint's mean loss, to the six digits that they have. */
static bool leads_to(const history *h, const run_start *start)
{
    const history_row *end = h->rows + h->count, *first = end - 1;
    if (first->step != (double)start->step)
        return false;
    while (first > h->rows && first[-1].epoch == first->epoch)
        first--;
    const double most = start->images > 0 ? (double)start->images : INFINITY;
    double sum = 0, images = 0;
    for (const history_row *row = first; row < end; row++) {
        const double batch = fmin((double)start->batch, most - images);
        sum += batch * row->loss;
        images += batch;
    }
    return fabs(sum / images - start->loss) <= 6e-6 * fabs(start->loss);
}

/* Rows past the checkpoint are of steps that are about to be taken again. */
static pleat_status keep_rows(history *h, char *text, const run_start *start, pleat_error *error)
{
    char *end = text + strlen(h->header.chars);
    double cells[MOST_COLUMNS] = {0};
    for (char *next = end; parse_row(&next, TASK_SCORES + h->score_count, cells) &&
                           cells[STEP] <= (double)start->step;
         end = next)
        TRY(remember(h, row_of(h, cells), error));
    if (h->count > 0 && start->batch > 0 && leads_to(h, start)) {
        h->earlier_seconds = h->rows[h->count - 1].seconds;
        h->kept_bytes = end - text;
    } else {
        forget_rows(h);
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
    name_columns(h, start);
    const size_t header_bytes = strlen(h->header.chars);
    if (!path || overwrite || !is_longer_than(path, 0))
        return PLEAT_OK;
    if (!is_training_log(path))
        return FAILURE(error, PLEAT_ERROR_DATA,
                       "%s is not a log that pleat wrote; give --log another name", path);
    if (!file_has_at(path, 0, h->header.chars))
        return PLEAT_OK;
    if (!is_longer_than(path, header_bytes))
        h->kept_bytes = (int64_t)header_bytes;
    if (h->kept_bytes > 0 || start->step == 0)
        return PLEAT_OK;
    char *text;
    size_t size;
    TRY(read_whole_file(path, &text, &size, error));
    const pleat_status status = size < header_bytes ? PLEAT_OK : keep_rows(h, text, start, error);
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
        fputs(h->header.chars, h->log);
    return PLEAT_OK;
}

void history_drop_old_log(history *h)
{
    if (is_training_log(h->old_log.chars) && unlink(h->old_log.chars) == 0)
        h->old_log.chars[0] = '\0';
}

pleat_status history_add(history *h, const pleat_progress *p, const pleat_evaluation *score,
                         pleat_error *error)
{
    double cells[MOST_COLUMNS] = {(double)p->step,
                                  (double)p->epoch,
                                  p->step_loss,
                                  p->learning_rate,
                                  h->earlier_seconds + p->seconds,
                                  score ? score->loss : NAN,
                                  score ? score->accuracy : NAN};
    for (int64_t k = 0; k < h->score_count; k++)
        cells[TASK_SCORES + k] = score ? task_score(score, k) : NAN;
    const history_row row = row_of(h, cells);
    TRY(remember(h, row, error));
    if (!h->path)
        return PLEAT_OK;
    if (!h->log)
        TRY(open_log(h, error));
    fprintf(h->log, "%" PRId64 ",%" PRId64 ",%.6g,%.6g,%.3f", p->step, p->epoch, row.loss,
            p->learning_rate, row.seconds);
    for (int64_t i = HELD_OUT_LOSS; i < TASK_SCORES + h->score_count; i++)
        fprintf(h->log, isnan(cells[i]) ? "," : ",%.6g", cells[i]);
    fputc('\n', h->log);
    return fflush(h->log) == 0 || has_lost_its_reader(h->log) ? PLEAT_OK : cannot_write(h, error);
}

void history_free(history *h)
{
    if (h->old_log.chars[0])
        notice("the earlier file at %s is now %s", h->path, h->old_log.chars);
    if (h->log)
        fclose(h->log);
    forget_rows(h);
    free(h->rows);
    pleat_free(h->timeline);
}
