#include "formats/sibling.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* as many as Linux follows */

static path_text path_folder(const char *path)
{
    path_text folder;
    const int length = (int)(path_last(path) - path);
    snprintf(folder.chars, sizeof folder.chars, "%.*s", length > 1 ? length - 1 : 1,
             length > 0 ? path : ".");
    return folder;
}

/* Steps from a symbolic link to the path that it holds. False if `path` is not a link. */
static bool follow_link(path_text *path)
{
    path_text target = {""};
    if (readlink(path->chars, target.chars, PATH_MAX) <= 0)
        return false;
    *path =
        target.chars[0] == '/' ? target : path_join(path_folder(path->chars).chars, target.chars);
    return true;
}

path_text folder_with_sibling(const char *path, const char *name)
{
    path_text at;
    snprintf(at.chars, sizeof at.chars, "%s", path);
    for (int links = 0; links <= MOST_LINKS; links++) {
        const path_text folder = path_folder(at.chars);
        if (access(path_join(folder.chars, name).chars, F_OK) == 0)
            return folder;
        if (!follow_link(&at))
            break;
    }
    return path_folder(path);
}
