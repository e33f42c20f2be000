/* Listing folders, without the clutter that desktops and archivers leave in them. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/names.h"
#include "base/text.h"

typedef struct {
    char chars[PATH_MAX + NAME_MAX + 2]; /* the system refuses any path that was cut to fit */
} path_text;

path_text path_join(const char *folder, const char *name);

/* What follows the last slash. */
const char *path_last(const char *path);

/* Start from {0}. */
typedef struct {
    name_list files, folders; /* whole paths, sorted by their bytes */
} directory;

/* Follows links, but not those to a folder that holds this one. A broken link counts as a file;
 * pipes and devices are left out. Call directory_free even on failure. */
pleat_status directory_list(const char *path, directory *entries, pleat_error *error);
void directory_free(directory *entries);

/* Adds the paths of the image files at any depth under a folder, until the list has `most`. A file
 * counts if its name or its content says that it is an image, so that a bad one is noticed. */
pleat_status directory_find_images(const char *path, int64_t most, name_list *images,
                                   pleat_error *error);
bool passes_for_image(const char *path);

/* The name as it is, if it has no ending such as .jpg. */
slice without_image_ending(slice name);

/* The same for the files that `counts` accepts. */
pleat_status directory_find(const char *path, bool (*counts)(const char *path), int64_t most,
                            name_list *files, pleat_error *error);

/* Whether a word of `name` is among `words`, which blanks separate, in upper or lower case. */
bool has_word(const char *name, const char *words);

/* The same for all of `text`. */
bool is_among(const char *text, const char *words);
bool is_listed(slice text, const char *words);
