/* Files that belong with another, as a model's side file or configuration does. */
#pragma once

#include "formats/directory.h"

/* The first folder that has `name`, of that of `path` and those that its links lead through; or
 * else that of `path`. A Hugging Face cache has both files as links in one folder, and a user may
 * link to one of those from elsewhere. */
path_text folder_with_sibling(const char *path, const char *name);
