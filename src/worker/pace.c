/* What a runner has learnt about a track. */
#include "postgres.h"

#include "utils/hsearch.h"

#include "worker/pace.h"

#define MAX_BATCH 2048
#define MAX_GROWTH 8
#define MAX_GROUP 128
#define SUCCESSES_FOR_EACH_IN_GROUP 32

Pace *
pace_begin(int32 track)
{
    static HTAB *paces;
    bool found;

    if (paces == NULL)
        paces = hash_create("dlq paces", 16,
                            &(HASHCTL){.keysize = sizeof(int32), .entrysize = sizeof(Pace)},
                            HASH_ELEM | HASH_BLOBS);

    Pace *pace = hash_search(paces, &track, HASH_ENTER, &found);
    if (!found)
        *pace = (Pace){.track = track, .size = 1};
    pace->alone -= pace->alone > 0;
    return pace;
}

int
pace_group_size(const Pace *pace)
{
    return pace->alone > 0 ? 1 : Max(pace->successes / SUCCESSES_FOR_EACH_IN_GROUP, 1);
}

void
pace_note_success(Pace *pace)
{
    pace->successes = Min(pace->successes + 1, MAX_GROUP * SUCCESSES_FOR_EACH_IN_GROUP);
}

void
pace_end(Pace *pace, int jobs, bool cut_short, int64 elapsed)
{
    if (pace->alone > 0)
        pace->size = 1;
    else if (cut_short)
        pace->size = Max(jobs, 1);
    else if (jobs == pace->size)
    {
        /* Jobs that are read and then given back are kept from other runners meanwhile. */
        int64 growth = Min(BATCH_TIME / Max(elapsed, 1), MAX_GROWTH);
        int64 size = Max(jobs * growth, jobs + jobs / 4 + 1);

        pace->size = (int) Min(size, MAX_BATCH);
    }
}
