#include "mistakes.h"

#include "html.h"

enum { THUMBNAIL_SIDE = 160 };

/* A file that has gone since it was scored is no reason to lose the report. */
static void write_thumbnail(FILE *out, pleat_context *context, const pleat_dataset *data,
                            int64_t sample)
{
    pleat_picture *picture;
    pleat_error cause;
    if (pleat_dataset_draw(context, data, sample, THUMBNAIL_SIDE, &picture, &cause) == PLEAT_OK)
        html_png(out, picture->png, picture->png_bytes, sample_name(data, sample).chars);
    else
        html_text(out, cause.message);
    pleat_free(picture);
}

void html_mistakes(FILE *out, pleat_context *context, const pleat_model *model,
                   const pleat_dataset *data, const pleat_evaluation *score, mistake_list worst)
{
    if (worst.count == 0)
        return;
    fputs("<h2>Worst mistakes</h2>\n<div class=\"wall\">\n", out);
    for (const mistake *m = worst.items; m < worst.items + worst.count; m++) {
        fputs("<figure>", out);
        write_thumbnail(out, context, data, m->sample);
        fputs("<figcaption><b>", out);
        html_text(out, answers_text(score, model, m->sample, false).chars);
        fputs("</b>, taken for <b>", out);
        html_text(out, answers_text(score, model, m->sample, true).chars);
        fputs("</b>", out);
        if (score->labels)
            fprintf(out, " (%.1f%%)", 100 * score->probabilities[m->sample]);
        fputs("<br>", out);
        html_text(out, sample_name(data, m->sample).chars);
        fputs("</figcaption></figure>\n", out);
    }
    fputs("</div>\n", out);
}
