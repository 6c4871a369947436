/*
 * How fast a replay goes. A wave is the number of jobs in flight. Each success adds one, so it
 * doubles with each round trip, and a job that is waiting to retry holds up no other.
 */
#include "postgres.h"

#include <math.h>

#include "engine/replay_round.h"
#include "shmem/status.h"

/* Times are in microseconds. */
#define TICK INT64CONST(10000)
#define LONGEST_BURST INT64CONST(50000)

/* While live jobs wait this long, small waves take a tenth of the time. */
#define LIVE_LAG INT64CONST(25000)
#define YIELDING_WAVE 16
#define REST_FACTOR 9
#define LONGEST_REST USECS_PER_SEC

/* A latency has risen when it is twice the usual, and more than noise above it. */
#define LATENCY_NOISE INT64CONST(50000)

static double
rate_of(const Round *round)
{
    double rate = round->options.rate;
    return rate > 0 ? Min(rate, round->queue->replay_rate) : round->queue->replay_rate;
}

/* What counts as usual creeps towards what is seen, so a lasting change is accepted in the end. */
static bool
latency_has_risen(Replay *replay, int64 latency)
{
    int64 usual = replay->usual_latency;

    replay->usual_latency = usual == 0 ? latency : usual + (latency - usual) / 32;
    return usual != 0 && latency > 2 * usual + LATENCY_NOISE;
}

static void
resize_wave(Round *round)
{
    Replay *replay = round->replay;
    int widest = (int) Min(ceil(rate_of(round)), MAX_WAVE);
    int wave = replay->wave + round->succeeded;

    if (round->latency != 0 && latency_has_risen(replay, round->latency))
        wave = Min(replay->wave, round->flying_count + round->ended) / 2;
    replay->wave = Max(Min(wave, widest), 1);
}

/* False if nothing is to be sent until the jobs in flight have ended. */
static bool
yield_to_live_jobs(Round *round)
{
    Replay *replay = round->replay;

    replay->waiting_for = DELAY_LIVE_JOBS;
    replay->wave = Min(replay->wave, YIELDING_WAVE);
    if (round->flying_count > 0)
        return false;
    if (round->ended > 0)
    {
        int64 rest = Min((round->now - replay->fed_at) * REST_FACTOR, LONGEST_REST);
        replay->next_at = Max(replay->next_at, round->now + rest);
    }
    return true;
}

static TimestampTz
send_at_rate(Round *round, int room)
{
    Replay *replay = round->replay;
    if (replay->next_at > round->now)
        return replay->next_at;

    double gap = Min(USECS_PER_SEC / rate_of(round), USECS_PER_DAY);
    TimestampTz from =
        replay->next_at == 0 ? round->now : Max(replay->next_at, round->now - LONGEST_BURST);
    int due = (int) Min(1 + (double) (round->now - from) / Max(gap, 0.001), room);
    int sent = replay_feed(round, due);

    if (sent > 0)
        replay->next_at = from + (int64) ceil(sent * gap);
    if (round->out_of_time)
        return replay->next_at;
    if (sent < due)
        return replay->waiting_for == DELAY_LOCKED_CASE ? round->now + 10 * TICK : DT_NOEND;
    if (due < room)
        return Max(replay->next_at, round->now + TICK);

    /* Cases that were closed or left out took no room, and will wake no one. */
    return round->flying_count < replay->wave ? replay->next_at : DT_NOEND;
}

TimestampTz
replay_pace(Round *round)
{
    Replay *replay = round->replay;

    resize_wave(round);
    replay->waiting_for = round->canaries_flying > 0 ? DELAY_CANARIES : DELAY_NONE;
    if (round->at_once)
    {
        replay_feed(round, replay->wave - round->flying_count);
        return DT_NOEND;
    }
    if (status_live_lag(round->now) > LIVE_LAG && !yield_to_live_jobs(round))
        return DT_NOEND;
    if (round->flying_count >= replay->wave)
        return DT_NOEND;
    return send_at_rate(round, replay->wave - round->flying_count);
}
