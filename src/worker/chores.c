/* The dispatcher's timed work. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "engine/alert.h"
#include "engine/claim.h"
#include "engine/copies.h"
#include "engine/order.h"
#include "engine/replay.h"
#include "engine/retention.h"
#include "engine/schedule.h"
#include "store/due.h"
#include "worker/chores.h"
#include "worker/worker.h"

#define RETRY_TIME (10 * USECS_PER_SEC)

/* Sweeps take at most one part in this many of the time. */
#define SWEEP_SHARE 10

static TimestampTz
sweep_chore(TimestampTz now)
{
    static TimestampTz rested_at;
    static bool orphans_settled;
    ListCell *cell;

    if (now < rested_at)
        return rested_at;
    foreach (cell, due_sweep())
        if (!orphans_settled && track_holder(lfirst_int(cell)) == HOLDER_CALL)
            claim_reap_orphans(lfirst_int(cell), MyStartTimestamp);
    orphans_settled = true;
    rested_at = now + Min((GetCurrentTimestamp() - now) * SWEEP_SHARE, USECS_PER_SEC);
    return DT_NOEND;
}

static TimestampTz (*const chores[CHORE_COUNT])(TimestampTz now) = {
    [CHORE_COPIES] = copies_chore,       [CHORE_SWEEP] = sweep_chore,
    [CHORE_BELLS] = order_chore,         [CHORE_REPLAYS] = replay_chore,
    [CHORE_SCHEDULES] = schedule_chore,  [CHORE_ALERTS] = alert_chore,
    [CHORE_RETENTION] = retention_chore,
};

typedef struct Round
{
    Chore chore;
    TimestampTz next;
} Round;

static void
run_chore(void *argument)
{
    Round *round = argument;

    if (round->chore >= CHORE_OLD_JOBS && round->chore < CHORE_RETENTION)
        retention_ask(round->chore);
    round->next =
        chores[round->chore] != NULL ? chores[round->chore](GetCurrentTimestamp()) : DT_NOEND;
}

bool
chores_run_due(TimestampTz now)
{
    bool ran = false;

    for (Chore chore = 0; chore < CHORE_COUNT; chore++)
    {
        Round round = {chore, DT_NOEND};

        if (!registry_take_chore(chore, now))
            continue;

        ErrorData *error = worker_transact(run_chore, &round);
        registry_end_chore(chore, error != NULL ? now + RETRY_TIME : round.next);
        if (error != NULL)
            worker_complain(error);
        ran = true;
    }
    return ran;
}
