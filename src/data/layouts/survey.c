#include "data/layouts/survey.h"

#include <string.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "data/layouts/own_tables.h"
#include "formats/array.h"
#include "formats/signature.h"
#include "formats/text_file.h"

#define CLUTTER_WORDS "md5 sha256 txt part crdownload identifier md json py ipynb log"

static const char *const split_words[STORED_SPLITS] = {"train training", "val valid validation",
                                                       "t10k test testing"};

stored_split split_of_name(const char *path)
{
    stored_split found = STORED_SPLITS;
    int matches = 0;
    for (stored_split split = 0; split < STORED_SPLITS; split++)
        if (has_word(path_last(path), split_words[split])) {
            found = split;
            matches++;
        }
    return matches == 1 ? found : STORED_SPLITS;
}

stored_split split_of_value(slice value)
{
    static const char *const more[STORED_SPLITS] = {"trainval", "dev publictest", "privatetest"};
    stored_split split = 0;
    while (split < STORED_SPLITS && !is_listed(value, split_words[split]) &&
           !is_listed(value, more[split]))
        split++;
    return split;
}

bool is_folder(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

static bool is_cifar_size(int64_t bytes)
{
    return bytes > 0 &&
           (bytes % (CIFAR_IMAGE_BYTES + 1) == 0 || bytes % (CIFAR_IMAGE_BYTES + 2) == 0);
}

/* A table with a stray byte does not start as text does; its loader names that byte. */
static bool is_table(const reader *in)
{
    const char *name = path_last(in->path);
    return reader_is_text(in) ||
           (has_word(name, "csv tsv") && !has_word(name, "bin") && !is_cifar_size(in->most_bytes));
}

/* CIFAR has no signature, so it is what remains; its loader says what else a file looks like. */
static pleat_status kind_of_content(const char *path, file_kind *kind, pleat_error *error)
{
    reader in;
    const pleat_status status = reader_open(path, &in, error);
    const content_kind content = signature_of(in.head, max64(in.head_size, 0)).kind;
    /* Pixels can pass for an IDX header or for text, but hardly with this name and size too. */
    if (has_word(path_last(path), "bin") && is_cifar_size(in.most_bytes))
        *kind = FILE_CIFAR;
    else if (is_npy(&in) || is_idx(&in))
        *kind = FILE_ARRAY;
    else if (is_image_content(content))
        *kind = FILE_IMAGE;
    else if (content == CONTENT_ZIP)
        *kind = FILE_ARCHIVE;
    else
        *kind = content == CONTENT_UNKNOWN && is_table(&in) ? FILE_TABLE : FILE_CIFAR;
    reader_close(&in);
    return status;
}

pleat_status refuse_pickle(const char *path, pleat_error *error)
{
    reader in;
    const signature found = reader_open(path, &in, NULL) == PLEAT_OK
                                ? signature_of(in.head, in.head_size)
                                : (signature){CONTENT_UNKNOWN, NULL};
    reader_close(&in);
    return found.kind == CONTENT_PICKLE
               ? FAIL(error, PLEAT_ERROR_DATA, "%s: is %s", path, found.name)
               : PLEAT_OK;
}

pleat_status survey_file(const char *path, file_kind *kind, pleat_error *error)
{
    TRY(refuse_pickle(path, error));
    TRY(kind_of_content(path, kind, error));
    if (*kind == FILE_CIFAR && !has_word(path_last(path), "bin") && passes_for_image(path))
        *kind = FILE_IMAGE;
    return PLEAT_OK;
}

static pleat_status add_candidate(const char *file, folder_survey *folder, pleat_error *error)
{
    const char *name = path_last(file), *ending = strrchr(name, '.');
    if ((ending && is_among(ending, ".jpg .jpeg .png")) || has_word(name, CLUTTER_WORDS))
        return PLEAT_OK;
    const bool has_split = split_of_name(file) != STORED_SPLITS;
    const bool has_role = has_word(name, IMAGE_WORDS " " LABEL_WORDS);
    if (has_word(name, "bin") && !has_role && (has_split || has_word(name, "batch")))
        return names_add(&folder->files[FILE_CIFAR], file, error);
    if (!has_split && !has_role && !has_word(name, "npz csv tsv"))
        return PLEAT_OK;
    /* A file that is unreadable, or of no known kind, is taken at its name's word, so that its
     * loader can say what is wrong with it. */
    file_kind kind;
    if (kind_of_content(file, &kind, NULL) != PLEAT_OK || kind == FILE_CIFAR)
        kind = has_word(name, "npz")       ? FILE_ARCHIVE
               : has_word(name, "csv tsv") ? FILE_TABLE
               : has_split && has_role     ? FILE_ARRAY
                                           : FILE_CIFAR;
    /* Text under an array's name is most often a server's refusal. */
    if (kind == FILE_TABLE && has_split && has_role && has_word(name, "ubyte npy") &&
        !has_word(name, "csv tsv"))
        kind = FILE_ARRAY;
    const bool is_data = kind == FILE_ARRAY || (kind == FILE_TABLE && !is_own_table(file)) ||
                         (kind == FILE_ARCHIVE && has_word(name, "npz"));
    return is_data ? names_add(&folder->files[kind], file, error) : PLEAT_OK;
}

pleat_status survey_folder(const char *path, folder_survey *folder, pleat_error *error)
{
    folder->path = path;
    TRY(directory_list(path, &folder->entries, error));
    for (int64_t i = 0; i < folder->entries.files.count; i++)
        TRY(add_candidate(folder->entries.files.items[i], folder, error));
    return PLEAT_OK;
}

void survey_free(folder_survey *folder)
{
    for (file_kind kind = 0; kind < FILE_KINDS; kind++)
        names_free(&folder->files[kind]);
    directory_free(&folder->entries);
}
