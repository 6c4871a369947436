/*
 * An index on time would slow every job down, so each table is swept in physical order, a few
 * milliseconds at a time. A pass notes when the next is needed. It lets a row outlive its time by
 * an eighth, so that under steady load a row is visited about nine times.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "engine/retention.h"
#include "engine/retention_rules.h"

#define SLICE_TIME (5 * USECS_PER_SEC / 1000)
#define BLOCKS_PER_SCAN 8

/* Time spent on rows that stay is followed by this many times as much rest. */
#define REST_FACTOR 9

#define MIN_GRACE USECS_PER_SEC
#define MAX_GRACE USECS_PER_DAY
#define BUSY_RETRY (5 * USECS_PER_SEC)

typedef struct Pass
{
    bool running;
    BlockNumber block; /* the next to read */
    BlockNumber blocks;
    TimestampTz next; /* when the rows seen so far need another pass */
} Pass;

typedef struct Slice
{
    TimestampTz now;
    TimestampTz deadline;
    int64 kept;
    int64 removed;
} Slice;

static Pass passes[RETAINED_COUNT];

/* Where the row does not tell how long it is kept, a larger table is swept less often. */
static int64
grace(const Expiry *expiry, const Pass *pass)
{
    int64 span = expiry->keep > 0 ? expiry->keep / 8 : pass->blocks * USECS_PER_SEC;
    return Max(MIN_GRACE, Min(span, MAX_GRACE));
}

/* False if the slice must end, and come back to this row. */
static bool
visit(const RetentionRule *rule, const SweptRow *row, Pass *pass, Slice *slice)
{
    Expiry expiry = rule->expiry(row, slice->now);
    if (expiry.at > slice->now)
    {
        if (expiry.at != DT_NOEND)
            pass->next = Min(pass->next, expiry.at + grace(&expiry, pass));
        slice->kept++;
        return true;
    }
    Removal removal = rule->remove != NULL                            ? rule->remove(row)
                      : table_try_delete(rule->table, &row->aged.row) ? REMOVAL_DONE
                                                                      : REMOVAL_BUSY;
    if (removal == REMOVAL_BUSY)
    {
        pass->next = Min(pass->next, slice->now + BUSY_RETRY);
        slice->kept++;
        return true;
    }
    /* Only a removal may end a slice early: the next then finds less to do in these blocks. */
    slice->removed++;
    return removal == REMOVAL_DONE && GetCurrentTimestamp() < slice->deadline;
}

static bool
sweep_blocks(const RetentionRule *rule, Pass *pass, Slice *slice, BlockNumber count)
{
    RowScan *scan = table_scan_blocks(rule->table, pass->block, count);
    SweptRow row;
    bool whole = true;
    while (whole && scan_next(scan, &row))
        whole = visit(rule, &row, pass, slice);
    scan_end(scan);
    if (whole)
        pass->block += count;
    return whole;
}

static void
continue_pass(const RetentionRule *rule, Pass *pass, Slice *slice)
{
    /* Vacuum may have shortened the table. */
    BlockNumber blocks = table_block_count(rule->table);
    pass->blocks = Min(pass->blocks, blocks);
    while (pass->block < pass->blocks)
    {
        BlockNumber count = Min(BLOCKS_PER_SCAN, pass->blocks - pass->block);
        if (!sweep_blocks(rule, pass, slice, count))
            return;
        if (pass->block < pass->blocks && GetCurrentTimestamp() >= slice->deadline)
            return;
    }
    pass->running = false;
}

TimestampTz
retention_chore(TimestampTz now)
{
    Slice slice = {.now = now, .deadline = now + SLICE_TIME};
    bool running = false;
    for (int i = 0; i < RETAINED_COUNT; i++)
        running |= passes[i].running;
    for (int i = 0; i < RETAINED_COUNT && !running; i++)
        passes[i] = (Pass){true, 0, table_block_count(retention_rules[i].table), DT_NOEND};

    TimestampTz next = DT_NOEND;
    for (int i = 0; i < RETAINED_COUNT; i++)
    {
        if (passes[i].running)
            continue_pass(&retention_rules[i], &passes[i], &slice);
        next = Min(next, passes[i].running ? now : passes[i].next);
    }
    TimestampTz end = GetCurrentTimestamp();
    int64 rest = (end - now) * REST_FACTOR * slice.kept / Max(1, slice.kept + slice.removed);
    return Max(next, end + rest);
}
