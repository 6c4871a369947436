/* Where a track's live rows may be. */
#include "postgres.h"

#include "shmem/cursor.h"

/* Make a mark stand for another too, of the same or a lower priority. */
static void
absorb(Mark *mark, const Mark *other)
{
    if (other->priority == mark->priority &&
        (other->due_at < mark->due_at ||
         (other->due_at == mark->due_at && other->enqueued_at < mark->enqueued_at)))
    {
        mark->due_at = other->due_at;
        mark->enqueued_at = other->enqueued_at;
    }
    mark->open |= other->open || other->priority < mark->priority;
    mark->wake_at = Min(mark->wake_at, other->wake_at);
}

void
cursor_add(Cursor *cursor, const Mark *mark)
{
    Mark *marks = cursor->marks;
    int at = 0;

    while (at < cursor->count && marks[at].priority > mark->priority && !marks[at].open)
        at++;
    if (at == CURSOR_MARKS)
        absorb(&marks[--at], mark);
    else if (at < cursor->count && marks[at].priority >= mark->priority)
        absorb(&marks[at], mark);
    else
    {
        Mark pushed_out = marks[CURSOR_MARKS - 1];
        bool full = cursor->count == CURSOR_MARKS;

        cursor->count += !full;
        memmove(&marks[at + 1], &marks[at], (cursor->count - at - 1) * sizeof(Mark));
        marks[at] = *mark;
        if (full)
            absorb(&marks[CURSOR_MARKS - 1], &pushed_out);
    }
    while (marks[at].open && cursor->count > at + 1)
        absorb(&marks[at], &marks[--cursor->count]);
}

void
cursor_merge(Cursor *cursor, const Cursor *other)
{
    for (int i = 0; i < other->count; i++)
        cursor_add(cursor, &other->marks[i]);
}

TimestampTz
cursor_wake_time(const Cursor *cursor)
{
    TimestampTz earliest = DT_NOEND;

    for (int i = 0; i < cursor->count; i++)
        earliest = Min(earliest, cursor->marks[i].wake_at);
    return earliest;
}
