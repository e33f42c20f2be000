/* What a folder's name says that it holds, when that is not a class. The words of a name end at
 * punctuation, at digits and at capitals, so "test1" and "TrainImages" have two. */
#pragma once

#include "base/names.h"
#include "base/text.h"

/* The next word of two letters or more; empty at the end of the name. */
slice next_name_word(const char **rest);

/* A name's roles are those of its words, if all have one. Numbers and lone letters do not count. */
enum {
    ROLE_TRAINING = 1,
    ROLE_HELD_OUT = 2,
    ROLE_CONTAINER = 4,   /* "images", "data" */
    ROLE_PIECE = 8,       /* "fold_0", "part2" */
    ROLE_ANNOTATION = 16, /* "masks", "gt" */
    ROLE_SOURCE = 32,     /* "site1", "day_2": they may be classes, or hold them */
    ROLE_NO_CLASS = 64    /* beside one of the others: the word alone rules a class out */
};

/* 0 for a name such as a class has. */
int folder_roles(const char *name);

/* How many of these names tell a split, a container, a piece or an annotation, once the words that
 * all of them share are set aside, as in HAM10000_images_part_1. `example` gets the first. */
int64_t count_role_names(const name_list *names, const char **example);
