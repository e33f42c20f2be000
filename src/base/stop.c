#include "base/stop.h"

#include <setjmp.h>
#include <stddef.h>

typedef struct attempt {
    struct attempt *outer;
    const int64_t *flag;
    jmp_buf way_out;
} attempt;

static _Thread_local const int64_t *watched;
static _Thread_local attempt *innermost;

void stop_watch(const int64_t *flag)
{
    watched = flag;
}

const int64_t *stop_watched_flag(void)
{
    return watched;
}

bool stop_attempt(const int64_t *flag, void (*work)(void *user), void *user)
{
    if (!flag) {
        work(user);
        return true;
    }
    attempt own = {.outer = innermost, .flag = flag};
    innermost = &own;
    if (setjmp(own.way_out)) {
        innermost = own.outer;
        return false;
    }
    work(user);
    innermost = own.outer;
    return true;
}

const int64_t *stop_attempt_flag(void)
{
    return innermost ? innermost->flag : NULL;
}

void stop_abandon_attempt(void)
{
    longjmp(innermost->way_out, 1);
}
