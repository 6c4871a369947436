/* What another server may have sent for a job, unknown to this database. */
#include "postgres.h"

#include "policy/doubt.h"
#include "policy/progress.h"

bool
doubt_gap(const Job *job, TimestampTz now, Gap *gap)
{
    Holder holder = track_holder(job->track);
    TimestampTz due_at = holder == HOLDER_NONE   ? job->due_at
                         : holder == HOLDER_LANE ? job->run_at
                                                 : Min(job->started_at, now);

    *gap = (Gap){.from = Max(due_at, job->enqueued_at), .until = now};
    return due_at <= now;
}

/* An idempotent call is safe only while the destination remembers its key. */
static bool
is_unsafe(const Step *step, Action action, Gap gap)
{
    return !step_is_transactional(step, action) &&
           (!step->idempotent || gap.until - gap.from >= step->idempotent_for);
}

static void
make_unknown(Effect *effect, Gap gap)
{
    if (effect->state != EFFECT_UNKNOWN)
        effect->sent_at = gap.from;
    effect->state = EFFECT_UNKNOWN;
    effect->ended_at = gap.until;
}

bool
doubt_missing_steps(Job *job, const Queue *queue, Gap gap)
{
    List *missing = NIL;
    int wanted = 0;

    for (int i = 0; i < queue->step_count; i++)
        if (progress_is_missing(job, &queue->steps[i]))
        {
            missing = lappend(missing, &queue->steps[i]);
            if (is_unsafe(&queue->steps[i], ACTION_RUN, gap))
                wanted = list_length(missing);
        }

    /* The safe steps on the way are recorded as absent, or they would count as passed over. */
    for (int i = 0; i < wanted; i++)
    {
        const Step *step = list_nth(missing, i);
        Effect *effect = job_add_effect(job, step->name);

        if (!is_unsafe(step, ACTION_RUN, gap))
            continue;
        if (effect->state != EFFECT_UNKNOWN)
            effect->payload_version = job->payload_version;
        make_unknown(effect, gap);
    }
    list_free(missing);
    return wanted > 0;
}

bool
doubt_compensation(Effect *effect, const Queue *queue, Gap gap)
{
    const Step *step = progress_step_named(queue, effect->step);

    if (step == NULL || !step_has(step, ACTION_UNDO) || !is_unsafe(step, ACTION_UNDO, gap))
        return false;
    effect->undoing = true;
    make_unknown(effect, gap);
    return true;
}
