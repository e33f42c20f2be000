/* On a terminal, a bar that is redrawn in place. Everywhere, one line for each finished epoch. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli.h"

#define REDRAW_SECONDS 0.1
enum { BAR_WIDTH = 20 };

/* 0 if standard error is not a terminal that can redraw a line. */
static int terminal_columns(void)
{
    const char *term = getenv("TERM");
    struct winsize window;
    if (events_are_enabled() || !isatty(STDERR_FILENO) || (term && strcmp(term, "dumb") == 0))
        return 0;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

static json_t *json_progress(const pleat_progress *p)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:o, s:o, s:o}", "step", (json_int_t)p->step, "steps",
                     (json_int_t)p->steps, "epoch", (json_int_t)p->epoch, "epochs",
                     (json_int_t)p->epochs, "loss", json_number(p->loss), "learning_rate",
                     json_number(p->learning_rate), "seconds", json_number(p->seconds));
}

printable_text rate_text(const progress_display *display, double samples_a_second)
{
    printable_text text = {""};
    append_text(&text, samples_a_second < 9.95 ? "%.2g %s/s" : "%.0f %s/s", samples_a_second,
                display->counts_patches ? "patches" : "images");
    return text;
}

static void draw_bar(const progress_display *display, const pleat_progress *p, int columns)
{
    const double done = (double)p->step / (double)p->steps;
    const int filled = (int)(done * BAR_WIDTH);
    const int64_t left =
        (int64_t)(p->seconds * (double)(p->steps - p->step) / (double)(p->step - p->first_step) +
                  0.5);
    char line[160];
    snprintf(line, sizeof line,
             "epoch %" PRId64 "/%" PRId64 " [%.*s%*s] loss %.4f  %s  %" PRId64 ":%02d left",
             p->epoch, p->epochs, filled, "====================", BAR_WIDTH - filled, "", p->loss,
             rate_text(display, (double)p->images / p->seconds).chars, left / 60, (int)(left % 60));
    if (events_are_enabled())
        print_event("progress", line, json_progress(p));
    else if (columns > 0)
        fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
}

void clear_progress(progress_display *display)
{
    if (display->bar_showing)
        fputs("\r\033[K", stderr);
    display->bar_showing = false;
}

static void show_epoch(progress_display *display, const pleat_progress *p, const char *score,
                       json_t *keys)
{
    const double seconds = p->seconds - display->epoch_started_at,
                 rate = (double)(p->images - display->epoch_first_image) / seconds;
    clear_progress(display);
    printable_text line = {""};
    append_text(&line, "epoch %" PRId64 "/%" PRId64 ": loss %.4f, %s, %.1f s", p->epoch, p->epochs,
                p->loss, rate_text(display, rate).chars, seconds);
    if (score)
        append_text(&line, "; held-out %s", score);
    if (events_are_enabled())
        print_event("epoch", line.chars,
                    keys ? json_joined(json_progress(p), json_incref(keys)) : json_progress(p));
    else
        fprintf(stderr, "%s\n", line.chars);
    display->epoch_started_at = p->seconds;
    display->epoch_first_image = p->images;
}

void show_progress(progress_display *display, const pleat_progress *p, const char *score,
                   json_t *keys)
{
    display->last = *p;
    if (!launch_leads())
        return;
    if (p->epoch_ended) {
        show_epoch(display, p, score, keys);
    } else if (p->step == p->first_step + 1 || p->seconds - display->drawn_at >= REDRAW_SECONDS) {
        const int columns = terminal_columns();
        display->drawn_at = p->seconds;
        display->bar_showing = columns > 0;
        draw_bar(display, p, columns);
    }
}

static double computing_seconds(const pleat_progress *p)
{
    return p->seconds - p->traffic.communicating_seconds - p->traffic.waiting_seconds;
}

void print_traffic(const pleat_progress *p, const char *split)
{
    if (strcmp(split, "data=1") != 0)
        printf("%s: %.1f s computing, %.1f s communicating and %.1f s waiting on the mean rank; "
               "%.1f MiB sent in all\n",
               split, computing_seconds(p), p->traffic.communicating_seconds,
               p->traffic.waiting_seconds, (double)p->traffic.bytes_sent / 0x1p20);
}

json_t *with_traffic(json_t *object, const pleat_progress *p, const char *split)
{
    json_t *more = json_pack("{s:s, s:I, s:o, s:o, s:o}", "parallel", split, "bytes_sent",
                             (json_int_t)p->traffic.bytes_sent, "computing_seconds",
                             json_number(computing_seconds(p)), "communicating_seconds",
                             json_number(p->traffic.communicating_seconds), "waiting_seconds",
                             json_number(p->traffic.waiting_seconds));
    return json_joined(object, more);
}

/* A short job shows nothing. Off a terminal, a long one gets a line now and then. */
void show_share_done(progress_display *display, double done, double seconds)
{
    const int columns = terminal_columns();
    const double pause =
        columns || events_are_enabled() ? REDRAW_SECONDS : 2 + display->drawn_at / 4;
    if (seconds < 0.5 || seconds - display->drawn_at < pause || done <= 0 || done >= 1 ||
        (display->only_on_terminal && columns == 0))
        return;
    const int filled = (int)(done * BAR_WIDTH);
    const int64_t left = (int64_t)(seconds * (1 - done) / done + 0.5);
    char line[200];
    snprintf(line, sizeof line, "%s[%.*s%*s] %2d%%  %" PRId64 ":%02d left", display->counted,
             filled, "====================", BAR_WIDTH - filled, "", (int)(100 * done), left / 60,
             (int)(left % 60));
    if (events_are_enabled())
        print_event("progress", line, json_pack("{s:f}", "done", done));
    else if (columns)
        fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    else
        fprintf(stderr, "%s\n", line);
    display->drawn_at = seconds;
    display->bar_showing = columns > 0;
}
