/* Sets of queues, as query parameters. */
#include "postgres.h"

#include "utils/array.h"

#include "store/config.h"
#include "store/queue_ids.h"

NullableDatum
queue_ids_where(bool (*wanted)(const Queue *queue))
{
    List *queues = config_all_queues();
    Datum *ids = palloc(sizeof(Datum) * list_length(queues));
    int count = 0;
    ListCell *cell;
    foreach (cell, queues)
    {
        const Queue *queue = lfirst(cell);
        if (wanted(queue))
            ids[count++] = Int32GetDatum(queue->id);
    }
    ArrayType *array = construct_array(ids, count, INT4OID, sizeof(int32), true, TYPALIGN_INT);
    return (NullableDatum){.value = PointerGetDatum(array)};
}

static bool
is_at_home(const Queue *queue)
{
    return !queue_is_away(queue);
}

NullableDatum
queue_ids_at_home(void)
{
    return queue_ids_where(is_at_home);
}
