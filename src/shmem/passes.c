/* How far retention has got in each table. */
#include "postgres.h"

#include "miscadmin.h"

#include "shmem/shared.h"

Pass
passes_get(Chore chore)
{
    shared_lock(LW_SHARED);
    const Database *database = shared_find_database(MyDatabaseId);
    Pass pass = database != NULL ? database->passes[chore - CHORE_OLD_JOBS] : (Pass){0};
    shared_unlock();
    return pass;
}

void
passes_set(Chore chore, const Pass *pass)
{
    shared_lock(LW_EXCLUSIVE);
    Database *database = shared_find_database(MyDatabaseId);
    if (database != NULL)
        database->passes[chore - CHORE_OLD_JOBS] = *pass;
    shared_unlock();
}
