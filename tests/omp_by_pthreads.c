/* ThreadSanitizer cannot see how libgomp starts and joins a team, and would take every use of a
 * task's results for a race. This stands in for those two calls, with threads that it does see. */
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct {
    pthread_t thread;
    void (*body)(void *shared);
    void *shared;
    int number;
} member;

static _Thread_local int own_number;

static void *run_member(void *argument)
{
    const member *self = argument;
    own_number = self->number;
    self->body(self->shared);
    return NULL;
}

void GOMP_parallel(void (*body)(void *), void *shared, unsigned count, unsigned flags);

void GOMP_parallel(void (*body)(void *), void *shared, unsigned count, unsigned flags)
{
    member *team = calloc(count, sizeof *team);
    for (unsigned i = 1; i < count; i++) {
        team[i] = (member){.body = body, .shared = shared, .number = (int)i};
        if (pthread_create(&team[i].thread, NULL, run_member, &team[i]) != 0)
            abort();
    }
    body(shared);
    for (unsigned i = 1; i < count; i++)
        pthread_join(team[i].thread, NULL);
    free(team);
}

int omp_get_thread_num(void)
{
    return own_number;
}
