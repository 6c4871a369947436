/* The cache of queue definitions, and the locks that guard them. */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/formatting.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "shmem/wakeup.h"
#include "store/config_read.h"
#include "store/table.h"

/* Both are object locks in the class dlq.queue. */
typedef enum QueueLock
{
    QUEUE_LOCK_PIN,
    QUEUE_LOCK_NAME
} QueueLock;

typedef struct NameEntry
{
    char name[MAX_NAME_BYTES + 1];
    const Queue *queue;
    uint64 pinned_in; /* a value of lock_era */
} NameEntry;

typedef struct IdEntry
{
    int32 id;
    const void *found;
} IdEntry;

static struct
{
    bool valid;
    bool fleeting; /* valid only until this transaction ends */
    uint32 generation;
    uint64 epoch;
    Oid queue_table; /* InvalidOid while the extension is not installed */
    MemoryContext definitions;
    MemoryContext indexes;
    HTAB *names;
    HTAB *queues;
    HTAB *steps;
    NameEntry *latest; /* a producer mostly names the same queue again */
    List *all;         /* NIL until every queue is loaded */
} cache;

/* Grows whenever this process may have lost a lock. */
static uint64 lock_era = 1;

static void
on_relation_change(Datum argument, Oid relation)
{
    if (relation == InvalidOid || relation == cache.queue_table)
        cache.valid = false;
}

static void
on_transaction_event(XactEvent event, void *argument)
{
    lock_era++;
    cache.valid &= !cache.fleeting;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId self, SubTransactionId parent,
                        void *argument)
{
    if (event == SUBXACT_EVENT_ABORT_SUB)
        lock_era++;
}

static HTAB *
create_index(Size key_size, Size entry_size, int key_kind)
{
    HASHCTL control = {.keysize = key_size, .entrysize = entry_size, .hcxt = cache.indexes};
    return hash_create("dlq definitions", 16, &control, HASH_ELEM | HASH_CONTEXT | key_kind);
}

static void
start_afresh(void)
{
    cache.valid = false;
    cache.epoch++;
    /* No invalidation announces a promotion. */
    cache.fleeting = RecoveryInProgress();
    if (cache.indexes == NULL)
    {
        cache.indexes =
            AllocSetContextCreate(TopMemoryContext, "dlq definition indexes", ALLOCSET_SMALL_SIZES);
        CacheRegisterRelcacheCallback(on_relation_change, 0);
        RegisterXactCallback(on_transaction_event, NULL);
        RegisterSubXactCallback(on_subtransaction_event, NULL);
    }

    /* Callers may still hold the old definitions. */
    if (cache.definitions != NULL)
        MemoryContextSetParent(cache.definitions, TopTransactionContext);
    cache.definitions = NULL;
    cache.latest = NULL;
    cache.all = NIL;
    MemoryContextReset(cache.indexes);
    cache.names = create_index(MAX_NAME_BYTES + 1, sizeof(NameEntry), HASH_STRINGS);
    cache.queues = create_index(sizeof(int32), sizeof(IdEntry), HASH_BLOBS);
    cache.steps = create_index(sizeof(int32), sizeof(IdEntry), HASH_BLOBS);

    /* Noted before anything is read, so that a change during a read is never missed. */
    cache.queue_table = table_installed() ? config_relation("queue") : InvalidOid;
    cache.generation = wakeup_config_generation();
    cache.valid = OidIsValid(cache.queue_table);
}

/* False if the extension is not installed. */
static inline bool
refresh(void)
{
    if (unlikely(!cache.valid || cache.generation != wakeup_config_generation()))
        start_afresh();
    return OidIsValid(cache.queue_table);
}

static const void *
find_id(HTAB *index, int32 id)
{
    const IdEntry *entry = hash_search(index, &id, HASH_FIND, NULL);
    return entry != NULL ? entry->found : NULL;
}

static void
enter_id(HTAB *index, int32 id, const void *found)
{
    ((IdEntry *) hash_search(index, &id, HASH_ENTER, NULL))->found = found;
}

static void
enter_queue(const Queue *queue)
{
    NameEntry *entry = hash_search(cache.names, queue->name, HASH_ENTER, NULL);

    /* Nor does one announce the rows that a restore or a subscription writes. */
    cache.fleeting |= queue->copied;
    entry->queue = queue;
    entry->pinned_in = 0;
    for (int i = 0; i < queue->step_count; i++)
        enter_id(cache.steps, queue->steps[i].id, &queue->steps[i]);
    enter_id(cache.queues, queue->id, queue);
}

static const Queue *
load(int32 queue_id)
{
    const Queue *queue = find_id(cache.queues, queue_id);

    if (queue != NULL || queue_id == 0 || !table_installed())
        return queue;
    if (cache.definitions == NULL)
        cache.definitions =
            AllocSetContextCreate(TopMemoryContext, "dlq definitions", ALLOCSET_START_SMALL_SIZES);

    /* The cache takes this memory over only if the read finds the queue, and does not fail. */
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "dlq queue", ALLOCSET_SMALL_SIZES);
    MemoryContext context = MemoryContextSwitchTo(memory);

    queue = config_read_queue(queue_id);
    MemoryContextSwitchTo(context);
    if (queue == NULL)
    {
        MemoryContextDelete(memory);
        return NULL;
    }
    MemoryContextSetParent(memory, cache.definitions);
    enter_queue(queue);
    return queue;
}

static NameEntry *
find_name(const char *name)
{
    if (!refresh())
        return NULL;
    if (cache.latest != NULL && strcmp(cache.latest->name, name) == 0)
        return cache.latest;
    if (strlen(name) > MAX_NAME_BYTES)
        return NULL;
    cache.latest = hash_search(cache.names, name, HASH_FIND, NULL);
    if (cache.latest == NULL && table_installed() && load(config_read_queue_id(name)) != NULL)
        cache.latest = hash_search(cache.names, name, HASH_FIND, NULL);
    return cache.latest;
}

const Queue *
config_queue(const char *name)
{
    const NameEntry *entry = find_name(name);
    return entry != NULL ? entry->queue : NULL;
}

const Queue *
config_queue_by_id(int32 queue_id)
{
    return refresh() ? load(queue_id) : NULL;
}

const Step *
config_step(int32 step_id)
{
    if (!refresh())
        return NULL;

    const Step *step = find_id(cache.steps, step_id);
    if (step != NULL || !table_installed())
        return step;

    int32 queue_id = config_read_queue_id_of_step(step_id);

    /* The step has committed, and word of that is still on its way. */
    if (queue_id != 0 && find_id(cache.queues, queue_id) != NULL)
        start_afresh();
    return load(queue_id) != NULL ? find_id(cache.steps, step_id) : NULL;
}

List *
config_all_queues(void)
{
    List *queues = NIL;
    ListCell *cell;

    if (!refresh())
        return NIL;
    if (cache.all != NIL || !table_installed())
        return list_copy(cache.all);

    List *ids = config_read_queue_ids();
    foreach (cell, ids)
    {
        const Queue *queue = load(lfirst_int(cell));

        if (queue != NULL)
            queues = lappend(queues, (void *) queue);
    }

    MemoryContext context = MemoryContextSwitchTo(cache.indexes);
    cache.all = list_copy(queues);
    MemoryContextSwitchTo(context);
    return queues;
}

List *
config_grants(int32 queue_id)
{
    return table_installed() ? config_read_grants(queue_id) : NIL;
}

const Queue *
config_pin_queue(const char *name)
{
    NameEntry *entry = find_name(name);

    while (entry != NULL && entry->pinned_in != lock_era)
    {
        int32 locked = entry->queue->id;

        /* While this waited, the queue may have been dropped, and even made again. */
        LockDatabaseObject(cache.queue_table, locked, QUEUE_LOCK_PIN, AccessShareLock);
        entry = find_name(name);
        if (entry != NULL && entry->queue->id == locked)
            entry->pinned_in = lock_era;
    }
    return entry != NULL ? entry->queue : NULL;
}

bool
config_try_pin(const Queue *queue)
{
    LOCKTAG tag;

    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, config_relation("queue"), queue->id, QUEUE_LOCK_PIN);
    if (LockAcquire(&tag, AccessShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
        return false;

    const Queue *pinned = config_pin_queue(queue->name);
    return pinned != NULL && pinned->id == queue->id;
}

void
config_exclude_pins(const Queue *queue)
{
    LockDatabaseObject(config_relation("queue"), queue->id, QUEUE_LOCK_PIN, AccessExclusiveLock);
}

void
config_lock_name(const char *name)
{
    const char *folded = asc_tolower(name, strlen(name));

    LockDatabaseObject(config_relation("queue"),
                       hash_bytes((const unsigned char *) folded, (int) strlen(folded)),
                       QUEUE_LOCK_NAME, ExclusiveLock);
}

uint64
config_epoch(void)
{
    refresh();
    return cache.epoch;
}

/*
 * The invalidation reaches standbys, follows COMMIT PREPARED, and is repeated here on a rollback.
 * The generation reaches transactions that are under way and take no new lock.
 */
void
config_changed(void)
{
    CacheInvalidateRelcacheByRelid(config_relation("queue"));
    wakeup_config_changed();
    GetCurrentCommandId(true);
    CommandCounterIncrement();
}
