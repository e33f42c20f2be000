/* A first look at files, which all layouts share. Content tells a file's kind; the words of its
 * name tell its split and its role, as in train-images-idx3-ubyte or y_test.npy. */
#pragma once

#include "formats/directory.h"

#define IMAGE_WORDS "images image imgs x"
#define LABEL_WORDS "labels label y"

enum { CIFAR_IMAGE_BYTES = 3 * 32 * 32 };

typedef enum { STORED_TRAIN, STORED_VALIDATION, STORED_TEST, STORED_SPLITS } stored_split;

/* The split that a word of the file's name tells, or STORED_SPLITS if there is not just one. */
stored_split split_of_name(const char *path);

/* The same for all of a table's cell, which may also be FER2013's PublicTest or PrivateTest. */
stored_split split_of_value(slice value);

typedef enum {
    FILE_ARRAY, /* IDX or .npy */
    FILE_ARCHIVE,
    FILE_TABLE,
    FILE_CIFAR,
    FILE_IMAGE,
    FILE_KINDS
} file_kind;

/* Fails, with the way to convert it, if this regular file is a pickle. */
pleat_status refuse_pickle(const char *path, pleat_error *error);

/* Of a regular file that the user named. */
pleat_status survey_file(const char *path, file_kind *kind, pleat_error *error);

/* Start from {0}. */
typedef struct {
    const char *path;
    directory entries;
    name_list files[FILE_KINDS]; /* those that may be data, but for images */
} folder_survey;

/* Call survey_free even on failure. */
pleat_status survey_folder(const char *path, folder_survey *folder, pleat_error *error);
void survey_free(folder_survey *folder);

bool is_folder(const char *path);
