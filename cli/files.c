/* Small questions about paths and files. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool is_regular_file(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

bool is_folder(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

/* Where a file that does not exist yet would be made, at the end of any links. */
typedef struct {
    struct stat folder;
    char path[2 * PATH_MAX];
} place;

static bool find_place(const char *path, place *found)
{
    enum { MAX_LINKS = 40 };
    snprintf(found->path, PATH_MAX, "%s", path);
    char text[PATH_MAX];
    ssize_t length;
    for (int links = 0; links < MAX_LINKS && (length = readlink(found->path, text, PATH_MAX)) > 0;
         links++) {
        const ssize_t kept = text[0] == '/' ? 0 : last_name(found->path) - found->path;
        memcpy(found->path + kept, text, (size_t)length);
        found->path[kept + length] = '\0';
    }
    snprintf(text, sizeof text, "%.*s.", (int)(last_name(found->path) - found->path), found->path);
    return stat(text, &found->folder) == 0;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_same_folder(const char *left, const char *right)
{
    struct stat a, b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && same_inode(&a, &b);
}

bool is_same_file(const char *left, const char *right)
{
    struct stat a, b;
    const bool has_left = stat(left, &a) == 0, has_right = stat(right, &b) == 0;
    if (has_left || has_right)
        return has_left && has_right && S_ISREG(a.st_mode) && same_inode(&a, &b);
    place first, second;
    return find_place(left, &first) && find_place(right, &second) &&
           same_inode(&first.folder, &second.folder) &&
           strcmp(last_name(first.path), last_name(second.path)) == 0;
}

bool file_has_at(const char *path, long offset, const char *text)
{
    FILE *file = is_regular_file(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    bool same = fseek(file, offset, SEEK_SET) == 0;
    for (; same && *text; text++)
        same = getc(file) == (unsigned char)*text;
    fclose(file);
    return same;
}

printable_text numbered_path(const char *path, const char *word, int number)
{
    enum { LONGEST_STEM = 200, LONGEST_ENDING = 20 }; /* so that the name stays within NAME_MAX */
    const char *name = last_name(path), *dot = strrchr(name, '.');
    const char *ending = dot && dot > name && strlen(dot) <= LONGEST_ENDING ? dot : strchr(name, 0);
    const char *end = ending - name > LONGEST_STEM ? name + LONGEST_STEM : ending;
    printable_text made;
    snprintf(made.chars, sizeof made.chars, "%.*s.%s-%d%s", (int)(end - path), path, word, number,
             ending);
    return made;
}

int free_path_number(const char *path, const char *word)
{
    int number = 1;
    for (struct stat file; lstat(numbered_path(path, word, number).chars, &file) == 0;)
        number++;
    return number;
}

pleat_status read_whole_file(const char *path, char **text, size_t *size, pleat_error *error)
{
    *text = NULL;
    FILE *file = fopen(path, "rbe"), *copy = file ? open_memstream(text, size) : NULL;
    char chunk[65536];
    bool failed = !copy;
    while (!failed && !feof(file)) {
        const size_t got = fread(chunk, 1, sizeof chunk, file);
        failed = ferror(file) || fwrite(chunk, 1, got, copy) < got;
    }
    const int code = errno;
    if (file)
        fclose(file);
    if (copy && fclose(copy) == 0 && !failed)
        return PLEAT_OK;
    free(*text);
    *text = NULL;
    return FAILURE(error, PLEAT_ERROR_IO, "%s: cannot read: %s", path, strerror(code));
}
