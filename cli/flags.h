/* The flags of all commands: what each takes, and where in `arguments` its value goes. */
#pragma once

#include "cli.h"

typedef enum {
    SWITCH, /* bool */
    TEXT,   /* const char *, as are the three kinds of path after it */
    INPUT,
    OUTPUT,
    DUMP,     /* a folder to write in */
    POSITIVE, /* int64_t, as are the four after it */
    NATURAL,
    BYTES,  /* with a unit in powers of 1024 */
    CHOICE, /* its index among the choices */
    SET,    /* a bit for each choice */
    REAL,   /* double, 0 or more */
    FIGURE, /* double above 0, with a unit in powers of 1000 */
    SHAPE,  /* int64_t[4] */
    PATCH,  /* int64_t[3] */
    LABEL   /* int64_t: a mask's number, or a colour */
} flag_kind;

typedef struct {
    const char *name;
    flag_kind kind;
    size_t offset;
    const char *value; /* as --help shows it; for a CHOICE or a SET, the choices joined by '|' */
    const char *help;
} flag;

/* flags.c. A row with no name ends the table. */
extern const flag flags[];
extern const size_t flag_rows; /* that one included */
bool takes_flag(const command *cmd, const flag *f);
bool needs_flag(const command *cmd, const flag *f);

/* flag_values.c */
void clear_flag(const flag *f, arguments *args);
/* `text` is NULL for a SWITCH. Returns NULL, or what the flag takes if `text` is not that. */
const char *set_flag(const flag *f, const char *text, arguments *args);
