/*
 * An index on time would slow every job down, so each table is swept in physical order, a few
 * milliseconds at a time. A pass notes when the next is needed. It lets a row outlive its time by
 * an eighth, so that under steady load a row is visited about nine times.
 *
 * Each table has a chore that only asks for a pass, and CHORE_RETENTION does the work. Running a
 * chore uses up its wake-ups, so this way those for rows written during a pass are not lost.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "engine/retention.h"
#include "engine/retention_rules.h"
#include "shmem/passes.h"

#define SLICE_TIME (5 * USECS_PER_SEC / 1000)
#define BLOCKS_PER_SCAN 8

/* Time spent on rows that stay is followed by this many times as much rest. */
#define REST_FACTOR 9

#define MIN_GRACE USECS_PER_SEC
#define MAX_GRACE USECS_PER_DAY
#define BUSY_RETRY (2 * USECS_PER_SEC)

typedef struct Slice
{
    const RetentionRule *rule;
    Pass *pass;
    TimestampTz now;
    int64 kept;
    int64 removed;
} Slice;

static bool
has_time(const Slice *slice)
{
    return GetCurrentTimestamp() < slice->now + SLICE_TIME;
}

/* Where the row does not tell how long it is kept, a larger table is swept less often. */
static int64
grace(const Expiry *expiry, const Pass *pass)
{
    int64 span = expiry->keep > 0 ? expiry->keep / 8 : pass->blocks * USECS_PER_SEC;
    return Min(span, MAX_GRACE);
}

static bool
keep(Slice *slice, TimestampTz until)
{
    slice->pass->next = Min(slice->pass->next, until);
    slice->kept++;
    return true;
}

/* False if the slice must end. Only a removal ends it, so the next finds less to do here. */
static bool
visit(Slice *slice, const SweptRow *row)
{
    Expiry expiry = slice->rule->expiry(row, slice->now);
    if (expiry.at == DT_NOEND)
        return keep(slice, DT_NOEND);
    if (expiry.at > slice->now)
        return keep(slice, expiry.at + grace(&expiry, slice->pass));

    Removal removal = slice->rule->remove(slice->rule->table, row);
    if (removal == REMOVAL_BUSY)
        return keep(slice, slice->now + BUSY_RETRY);
    slice->removed++;
    return removal == REMOVAL_DONE && has_time(slice);
}

static bool
sweep_blocks(Slice *slice)
{
    RowScan *scan = table_scan_blocks(slice->rule->table, slice->pass->block, BLOCKS_PER_SCAN);
    SweptRow row;
    bool whole = true;
    while (whole && scan_next(scan, &row))
        whole = visit(slice, &row);
    scan_end(scan);
    if (whole)
        slice->pass->block += BLOCKS_PER_SCAN;
    return whole;
}

static void
continue_pass(const RetentionRule *rule, Pass *pass)
{
    Slice slice = {rule, pass, GetCurrentTimestamp()};
    if (!pass->running)
        *pass = (Pass){.running = true, .blocks = table_block_count(rule->table), .next = DT_NOEND};
    while (pass->block < pass->blocks)
        if (!sweep_blocks(&slice) || !has_time(&slice))
            break;

    TimestampTz end = GetCurrentTimestamp();
    pass->running = pass->block < pass->blocks;
    if (pass->running)
        pass->rests_until =
            end + (end - slice.now) * REST_FACTOR * slice.kept / Max(1, slice.kept + slice.removed);
    else
    {
        pass->rests_until = end + MIN_GRACE;
        wakeup_chore(rule->chore, Max(pass->next, pass->rests_until));
    }
}

TimestampTz
retention_chore(TimestampTz now)
{
    TimestampTz next = DT_NOEND;
    for (int i = 0; i < RETAINED_COUNT; i++)
    {
        const RetentionRule *rule = &retention_rules[i];
        Pass pass = passes_get(rule->chore);
        if ((pass.running || pass.wanted) && pass.rests_until <= now)
        {
            continue_pass(rule, &pass);
            passes_set(rule->chore, &pass);
        }
        if (pass.running || pass.wanted)
            next = Min(next, pass.rests_until);
    }
    return next;
}

void
retention_ask(Chore chore)
{
    Pass pass = passes_get(chore);
    pass.wanted = true;
    passes_set(chore, &pass);
    wakeup_chore(CHORE_RETENTION, pass.rests_until);
}
