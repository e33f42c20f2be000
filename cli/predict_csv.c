/* `predict --csv`: a row for each image, with every class's probability. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "prediction.h"

/* A spreadsheet runs a cell that starts as a formula does, even in quotes. A number is safe. */
static bool is_formula(const char *text)
{
    text += strspn(text, " ");
    const bool has_sign = text[0] == '+' || text[0] == '-';
    const size_t digits = has_sign ? strspn(text + 1, "0123456789.") : 0;
    return text[0] && strchr("=@+-\t\r\n", text[0]) && !(digits > 0 && !text[1 + digits]);
}

static void put_inside_quotes(const char *text, FILE *file)
{
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', file);
        fputc(*text, file);
    }
}

/* In quotes if it has any mark at which some spreadsheet would split it. */
static void put_cell(const char *lead, const char *text, FILE *file)
{
    const char *quote = strpbrk(text, "\",;\t\r\n") ? "\"" : "";
    fprintf(file, "%s%s", quote, !lead[0] && is_formula(text) ? "'" : lead);
    put_inside_quotes(text, file);
    fputs(quote, file);
}

static void put_header(const pleat_model_info *info, FILE *file)
{
    fputs(info->task == PLEAT_TASK_REGRESSION   ? "input,index"
          : info->task == PLEAT_TASK_MULTILABEL ? "input,index,labels"
                                                : "input,index,class,probability",
          file);
    for (int64_t k = 0; k < info->classes; k++) {
        fputc(',', file);
        put_cell(info->task == PLEAT_TASK_REGRESSION ? "" : "p_", info->class_names[k], file);
    }
    fputc('\n', file);
}

/* Those over a half, between bars. */
static void put_labels(const prediction *p, FILE *file)
{
    bool is_first = true;
    fputs(",\"", file);
    for (int64_t k = 0; k < p->info->classes; k++) {
        const char *name = p->info->class_names[k];
        if (p->probabilities[k] <= 0.5)
            continue;
        /* A signed number is a formula too, once another label follows it. */
        fputs(!is_first ? "|" : is_formula(name) || strspn(name, "+-") ? "'" : "", file);
        put_inside_quotes(name, file);
        is_first = false;
    }
    fputc('"', file);
}

/* A single output tells two classes apart. */
static void put_best_class(const prediction *p, const float *logits, FILE *file)
{
    int64_t best = 0;
    for (int64_t k = 1; k < p->info->classes; k++)
        best = logits[k] > logits[best] ? k : best;
    double probability = p->probabilities[best];
    if (p->info->labels > p->info->classes) {
        best = probability > 0.5;
        probability = best ? probability : 1 - probability;
    }
    fputc(',', file);
    put_cell("", p->info->label_names[best], file);
    fprintf(file, ",%.7g", probability);
}

static pleat_status write_rows(void *user, FILE *file, pleat_error *error)
{
    const prediction *p = user;
    const float *logits = p->results->values;
    put_header(p->info, file);
    for (const input *in = p->inputs; in < p->inputs + p->input_count; in++) {
        for (int64_t i = 0; i < in->count; i++, logits += p->outputs) {
            const char *own = in->images ? pleat_dataset_file(in->images, i) : NULL;
            put_cell("", own ? own : in->path, file);
            fprintf(file, ",%" PRId64, own ? 0 : i);
            pleat_model_probabilities(p->model, logits, p->probabilities);
            if (p->info->task == PLEAT_TASK_MULTILABEL)
                put_labels(p, file);
            else if (p->info->task != PLEAT_TASK_REGRESSION)
                put_best_class(p, logits, file);
            for (int64_t k = 0; k < p->info->classes; k++)
                fprintf(file, ",%.7g", p->probabilities[k]);
            fputc('\n', file);
        }
    }
    return PLEAT_OK;
}

pleat_status save_prediction_csv(const char *path, const prediction *p, pleat_error *error)
{
    return pleat_file_save_stream(path, write_rows, (void *)p, error);
}
