/* The name that a mistyped word most likely means. */
#include <string.h>

#include "cli.h"

enum { MOST_EDITS = 2 };

/* Whether at most `edits` insertions, deletions, replacements or swaps of neighbours make a into b.
 */
static bool is_within(const char *a, const char *b, int edits)
{
    for (; *a && *a == *b; a++)
        b++;
    if (!*a && !*b)
        return true;
    if (edits-- == 0)
        return false;
    return (*a && is_within(a + 1, b, edits)) || (*b && is_within(a, b + 1, edits)) ||
           (*a && *b &&
            (is_within(a + 1, b + 1, edits) ||
             (a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, edits))));
}

void suggestion_consider(suggestion *best, const char *word, const char *name)
{
    const size_t length = strlen(name);
    /* Any short name is a few edits from any other. */
    const int most = length < 3 ? 0 : length < 7 ? 1 : MOST_EDITS;
    int edits = 0;
    while (edits <= most && !is_within(word, name, edits))
        edits++;
    if (edits > most) {
        /* A name with more words after it, as in batch-size, ranks after any misspelling. */
        if (strncmp(word, name, length) != 0 || (word[length] != '-' && word[length] != '_'))
            return;
        edits = MOST_EDITS + 1;
    }
    if (!best->name || edits < best->edits)
        *best = (suggestion){name, edits};
}
