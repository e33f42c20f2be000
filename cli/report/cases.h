/* The part of a report that is about cases. */
#pragma once

#include "cli.h"

enum { MOST_SHOWN_CASES = 6 };

typedef struct {
    int64_t index;
    pleat_picture *picture; /* NULL on all ranks but the first */
} shown_case;

/* The best cases, and then the worst ones, by falling score. Start from {0}. */
typedef struct {
    shown_case items[MOST_SHOWN_CASES];
    int count, best;
} gallery;

/* All ranks must call it. Call free_gallery even on failure. */
pleat_status draw_gallery(const arguments *args, pleat_context *context, const pleat_model *model,
                          const pleat_dataset *data, const pleat_evaluation *score, gallery *g,
                          pleat_error *error);
void free_gallery(gallery *g);

void html_class_dice(FILE *out, const pleat_model *model, const pleat_evaluation *score);
void html_gallery(FILE *out, const gallery *g, const pleat_model *model, const pleat_dataset *data,
                  const pleat_evaluation *score);
