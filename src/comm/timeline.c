#include "comm/timeline.h"

#include <math.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/memory.h"

#define SHORTEST_SLOT 0x1p-40

/* The slot that a step of this length just fits in. */
static double fitting_slot(double seconds)
{
    return fmax(exp2(ceil(log2(seconds / TIMELINE_SLOTS))), SHORTEST_SLOT);
}

void timeline_widen(timeline *line, double slot_seconds)
{
    if (slot_seconds <= line->slot_seconds)
        return;
    const int merged = (int)fmin(slot_seconds / line->slot_seconds, TIMELINE_SLOTS);
    for (int slot = 1; line->seconds > 0 && slot < TIMELINE_SLOTS; slot++) {
        for (int activity = 0; activity < PLEAT_ACTIVITIES; activity++) {
            const float spent = line->spent[slot][activity];
            line->spent[slot][activity] = 0;
            line->spent[slot / merged][activity] += spent;
        }
    }
    line->slot_seconds = slot_seconds;
}

void timeline_add(timeline *line, pleat_activity activity, double from, double to, double share)
{
    if (!(to > from && share > 0))
        return;
    if (to > TIMELINE_SLOTS * line->slot_seconds)
        timeline_widen(line, fitting_slot(to));
    line->seconds = fmax(line->seconds, to);
    const double width = line->slot_seconds;
    for (int slot = (int)(from / width); slot < TIMELINE_SLOTS && slot * width < to; slot++)
        line->spent[slot][activity] +=
            (float)(share * (fmin(to, (slot + 1) * width) - fmax(from, slot * width)));
}

static void fill_row(const timeline *line, int64_t slots, float *shares, pleat_timeline_row *row)
{
    *row = (pleat_timeline_row){.ranks = 1, .shares = shares};
    for (int64_t slot = 0; slot < slots; slot++) {
        for (int activity = 0; activity < PLEAT_ACTIVITIES; activity++) {
            row->seconds[activity] += line->spent[slot][activity];
            *shares++ = (float)fmin(line->spent[slot][activity] / line->slot_seconds, 1);
        }
    }
}

pleat_status timeline_publish(timeline *lines, int64_t count, pleat_timeline **made,
                              pleat_timeline_row **rows, pleat_error *error)
{
    pleat_timeline whole = {.slot_seconds = SHORTEST_SLOT, .row_count = count};
    for (const timeline *line = lines; line < lines + count; line++) {
        whole.seconds = fmax(whole.seconds, line->seconds);
        whole.slot_seconds = fmax(whole.slot_seconds, line->slot_seconds);
    }
    whole.slots = min64((int64_t)ceil(whole.seconds / whole.slot_seconds), TIMELINE_SLOTS);
    const int64_t row_floats = whole.slots * PLEAT_ACTIVITIES;
    const size_t bytes =
        sizeof whole + (size_t)count * (sizeof **rows + (size_t)float_bytes(row_floats));
    if (!(*made = malloc(bytes)))
        return FAIL_MEMORY(error, bytes, "the time line");
    whole.rows = *rows = (pleat_timeline_row *)(*made + 1);
    for (int64_t i = 0; i < count; i++) {
        timeline_widen(&lines[i], whole.slot_seconds);
        fill_row(&lines[i], whole.slots, (float *)(*rows + count) + i * row_floats, &(*rows)[i]);
    }
    **made = whole;
    return PLEAT_OK;
}

/* Steps are much alike, so the slots start near the last one's and seldom merge. */
void recorder_begin(step_recorder *r, const pleat_traffic *traffic)
{
    if (!r)
        return;
    const double slot_seconds = r->line.seconds > 0 ? fitting_slot(r->line.seconds) / 2 : 0;
    *r = (step_recorder){.line.slot_seconds = slot_seconds,
                         .traffic = traffic,
                         .entered = *traffic,
                         .doing = PLEAT_ACTIVITY_OTHER,
                         .began = clock_seconds()};
}

/* What does not fit in this span of time is left for the next. */
static double take_growth(double total, double *entered, double most)
{
    const double growth = fmin(fmax(total - *entered, 0), most);
    *entered += growth;
    return growth;
}

void recorder_mark(step_recorder *r)
{
    if (!r || !r->traffic)
        return;
    const double from = r->marked, to = clock_seconds() - r->began, span = to - from;
    if (span <= 0)
        return;
    const double waiting =
        take_growth(r->traffic->waiting_seconds, &r->entered.waiting_seconds, span);
    const double sending = take_growth(r->traffic->communicating_seconds,
                                       &r->entered.communicating_seconds, span - waiting);
    timeline_add(&r->line, PLEAT_ACTIVITY_WAITING, from, to, waiting / span);
    timeline_add(&r->line, PLEAT_ACTIVITY_SENDING, from, to, sending / span);
    timeline_add(&r->line, r->doing, from, to, (span - waiting - sending) / span);
    r->marked = to;
}

void recorder_switch(step_recorder *r, pleat_activity doing)
{
    recorder_mark(r);
    if (r)
        r->doing = doing;
}

void recorder_count_send(step_recorder *r, int change)
{
    if (!r || !r->traffic || r->sends + change < 0)
        return;
    if (r->sends == 0)
        r->sending_since = clock_seconds() - r->began;
    r->sends += change;
    if (r->sends == 0)
        timeline_add(&r->line, PLEAT_ACTIVITY_IN_FLIGHT, r->sending_since,
                     clock_seconds() - r->began, 1);
}

void recorder_end(step_recorder *r)
{
    if (!r)
        return;
    if (r->sends > 0)
        recorder_count_send(r, -r->sends);
    recorder_mark(r);
    r->traffic = NULL;
}
