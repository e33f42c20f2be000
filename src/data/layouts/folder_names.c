#include "data/layouts/folder_names.h"

#include <strings.h>

#include "base/arith.h"
#include "base/text.h"
#include "formats/directory.h"

static const struct {
    const char *words;
    int roles;
} vocabulary[] = {
    {"train training trainset trainval", ROLE_TRAINING},
    {"valid eval evaluation dev holdout query gallery", ROLE_HELD_OUT},
    {"test testing testset val validation valset", ROLE_HELD_OUT | ROLE_NO_CLASS},
    {"images imgs jpegimages unlabeled unlabelled", ROLE_CONTAINER | ROLE_NO_CLASS},
    {"image img photos pictures pics frames jpg jpeg png data dataset files raw processed original "
     "originals resized cropped augmented thumbnails input inputs rgb hr lr",
     ROLE_CONTAINER},
    {"fold folds part parts batch chunk shard split subset set folder", ROLE_PIECE},
    {"annotations groundtruth", ROLE_ANNOTATION | ROLE_NO_CLASS},
    {"mask masks label labels annotation gt ground truth seg segmentation segmentations segmented "
     "trimaps target targets depth",
     ROLE_ANNOTATION},
    {"site center centre hospital lab source domain camera cam scanner day week session run round "
     "trial plate seed",
     ROLE_SOURCE},
};

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_letter(char c)
{
    return is_upper(c) || (c >= 'a' && c <= 'z') || (unsigned char)c >= 0x80;
}

slice next_name_word(const char **rest)
{
    while (**rest) {
        const char *start = (*rest)++;
        while (is_letter(*start) && is_letter(**rest) &&
               (!is_upper(**rest) || is_upper((*rest)[-1])))
            ++*rest;
        if (*rest - start > 1)
            return (slice){start, *rest - start};
    }
    return (slice){0};
}

static int word_roles(slice word)
{
    for (int i = 0; i < COUNT_OF(vocabulary); i++)
        if (is_listed(word, vocabulary[i].words))
            return vocabulary[i].roles;
    return 0;
}

int folder_roles(const char *name)
{
    int roles = 0;
    for (slice word = next_name_word(&name); word.start; word = next_name_word(&name)) {
        if (!word_roles(word))
            return 0;
        roles |= word_roles(word);
    }
    return roles;
}

static bool same_word(slice a, slice b)
{
    return a.length == b.length && strncasecmp(a.start, b.start, (size_t)a.length) == 0;
}

static bool name_has(const char *name, slice wanted)
{
    for (slice word = next_name_word(&name); word.start; word = next_name_word(&name))
        if (same_word(word, wanted))
            return true;
    return false;
}

enum { MOST_SHARED = 16 };

typedef struct {
    slice words[MOST_SHARED];
    int count;
} shared_words;

static shared_words find_shared_words(const name_list *names)
{
    shared_words shared = {0};
    const char *rest = names->count > 1 ? names->items[0] : "";
    for (slice word = next_name_word(&rest); word.start && shared.count < MOST_SHARED;
         word = next_name_word(&rest)) {
        int64_t having = 1;
        while (having < names->count && name_has(names->items[having], word))
            having++;
        if (having == names->count)
            shared.words[shared.count++] = word;
    }
    return shared;
}

static bool is_shared(const shared_words *shared, slice word)
{
    for (const slice *other = shared->words; other < shared->words + shared->count; other++)
        if (same_word(*other, word))
            return true;
    return false;
}

/* A name of shared words alone goes by its last: "images_part_1" is a piece, and "images_class_1"
 * is not. Nor is "mask" beside "no_mask". */
static bool tells_a_role(const char *name, const shared_words *shared)
{
    bool has_own = false;
    int last = 0;
    for (slice word = next_name_word(&name); word.start; word = next_name_word(&name)) {
        last = word_roles(word) & ~ROLE_SOURCE;
        if (is_shared(shared, word))
            continue;
        if (!last)
            return false;
        has_own = true;
    }
    return has_own || (last && !(last & ROLE_ANNOTATION));
}

int64_t count_role_names(const name_list *names, const char **example)
{
    const shared_words shared = find_shared_words(names);
    int64_t count = 0;
    for (int64_t i = 0; i < names->count; i++)
        if (tells_a_role(names->items[i], &shared) && count++ == 0)
            *example = names->items[i];
    return count;
}
