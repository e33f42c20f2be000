/* SIGINT, SIGTERM, SIGHUP and SIGUSR1 as requests to save and stop. */
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cli.h"

static atomic_int received;
static atomic_bool patient;

static void on_signal(int number)
{
    static const char message[] = "pleat: stopped by a signal, with nothing new saved\n";
    const int earlier = atomic_exchange(&received, number);
    if (patient && !(number == SIGINT && earlier == SIGINT))
        return;
    _exit(write(STDERR_FILENO, message, sizeof message - 1) != 0);
}

void catch_stop_signals(void)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    /* Under nohup it is ignored, and stays so. */
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

const char *stop_signal(void)
{
    patient = true;
    switch (atomic_load(&received)) {
    case SIGINT:
        return "SIGINT";
    case SIGTERM:
        return "SIGTERM";
    case SIGHUP:
        return "SIGHUP";
    case SIGUSR1:
        return "SIGUSR1";
    default:
        return events_are_enabled() && has_lost_its_reader(stderr) ? "the end of its reader" : NULL;
    }
}
