/* An op's settings are a struct of its own, which lies in the node, and a list that says how a
 * description spells each member. */
#pragma once

#include "base/error.h"
#include "graph/node.h"
#include "tensor/geometry.h"

/* Members are int64_t, except that a SETTING_REAL is a double. */
typedef enum {
    SETTING_SIZE,    /* above 0 */
    SETTING_OUTPUTS, /* the channels of the result: a size, or "classes" */
    SETTING_YES_NO,
    SETTING_REAL,     /* with an axis_step, one for each spatial axis */
    SETTING_NODE,     /* an earlier node, by name */
    SETTING_PER_AXIS, /* a size for each spatial axis */
    SETTING_PADS,     /* 0 or more before and after each spatial axis */
    SETTING_WORD,     /* the place of one among the setting's `words` */
    SETTING_LIST      /* sizes, in a number_list that starts empty */
} setting_kind;

enum { MAX_LIST_NUMBERS = 7 };

typedef struct {
    int64_t count, at[MAX_LIST_NUMBERS];
} number_list;

typedef struct {
    const char *key; /* NULL ends a list */
    setting_kind kind;
    size_t offset; /* in the node */
    double usual;
    bool is_required;
    bool may_be_zero;  /* though it is a size */
    size_t axis_step;  /* bytes from one axis to the next */
    int version;       /* of the first description format that has it, unless that is the op's */
    const char *words; /* as in "nearest linear cubic" */
} setting;

/* The offset of a member of an op's struct. It does not compile if the struct is too large. */
#define SETTING_AT(type, member)                         \
    (offsetof(node, settings) + offsetof(type, member) + \
     0 * sizeof(char[sizeof(type) <= sizeof((node *)0)->settings ? 1 : -1]))

#define SETTINGS_OF(n, type) ((type *)(n)->settings)

/* clang-format off */

/* For an op whose struct starts with `axis_window window[SPATIAL_AXES]`. */
#define WINDOW_MEMBER(member) SETTING_AT(axis_window, member), .axis_step = sizeof(axis_window)
#define KERNEL_SETTING {"kernel", SETTING_PER_AXIS, WINDOW_MEMBER(taps), .usual = 1, .is_required = true}
#define STRIDE_SETTING(default) {"stride", SETTING_PER_AXIS, WINDOW_MEMBER(stride), .usual = (default)}
#define PAD_SETTING {"pad", SETTING_PADS, WINDOW_MEMBER(pad_before)}
#define DILATION_SETTING {"dilation", SETTING_PER_AXIS, WINDOW_MEMBER(dilation), .usual = 1}

/* For an op with a weight, and for one with a bias too. */
#define USE_SETTING(key, kind, member) {key, kind, offsetof(node, use.member), .version = 2}
#define WEIGHT_SETTINGS \
    USE_SETTING("weight_of", SETTING_NODE, tied_to[WEIGHT]), \
    USE_SETTING("constant_weight", SETTING_YES_NO, constant[WEIGHT])
#define PARAMETER_SETTINGS \
    USE_SETTING("weight_of", SETTING_NODE, tied_to[WEIGHT]), \
    USE_SETTING("bias_of", SETTING_NODE, tied_to[BIAS]), \
    USE_SETTING("constant_weight", SETTING_YES_NO, constant[WEIGHT]), \
    USE_SETTING("constant_bias", SETTING_YES_NO, constant[BIAS])

/* clang-format on */

/* Gives every setting of a list, which may be NULL, its usual value. */
void settings_reset(const setting *list, node *n);

/* These return NULL if the list has none. */
const setting *setting_named(const setting *list, slice key);
const setting *setting_of_kind(const setting *list, setting_kind kind);

/* The member of a setting that is one whole number. */
static inline int64_t *setting_number(const setting *s, const node *n)
{
    return (int64_t *)((char *)n + s->offset);
}

static inline double *setting_real(const setting *s, const node *n)
{
    return (double *)((char *)n + s->offset);
}

/* Reads a value of any kind but SETTING_NODE. `axes` are the spatial ones of the node's input, and
 * `classes` is 0 if the data do not tell. */
pleat_status setting_parse(const setting *s, slice value, int axes, int64_t classes, node *n,
                           pleat_error *error);

/* Whether a description must spell the setting out. */
bool setting_is_set(const setting *s, const node *n, int axes);

/* The shortest text that setting_parse reads back. */
sizes_text setting_format(const setting *s, const node *n, int axes);
