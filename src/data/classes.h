/* A data set's classes: numbering them, tidying the names that people typed as folders or as labels
 * in a table, and matching them to a model's. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

pleat_status dataset_check_class_count(const pleat_dataset *data, int64_t count,
                                       pleat_error *error);

/* Makes each distinct value of data->labels a class, in rising order, named by its number. */
pleat_status dataset_number_classes(pleat_dataset *data, pleat_error *error);

/* Adds classes named 0 to count - 1. */
pleat_status dataset_count_classes(pleat_dataset *data, int64_t count, pleat_error *error);

/* Tidies the names, joins the classes that then have the same, and refuses any that still look
 * alike. They end in the order of their bytes; with `keeps_order`, only if some were joined. */
pleat_status dataset_tidy_classes(const pleat_context *context, bool keeps_order,
                                  pleat_dataset *data, pleat_error *error);

/* Sets (*places)[i] to the index of the first of `known` that is named as wanted->items[i], or to
 * -1. Free *places. */
pleat_status find_classes(const name_list *known, const name_list *wanted, int32_t **places,
                          pleat_error *error);

/* Whether every class is named by a number in decimal digits, such as 7 or 007. */
bool classes_are_numbers(const name_list *classes);

/* Sets (*class_map)[i] to the place of the data's class i among a model's `known` classes: that of
 * its name, or else that of its number without leading zeros. Free *class_map. */
pleat_status dataset_match_classes(const pleat_dataset *data, const name_list *known,
                                   bool known_are_named, int32_t **class_map, pleat_error *error);

/* One of `known` that differs from `name` only in case, width or a last stop, or NULL. */
const char *find_lookalike(const name_list *known, const char *name);
