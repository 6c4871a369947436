# Definitions against producers, and against each other.

setup
{
    SELECT dlq_define_queue('q'), dlq_define_step('q', 'a'), dlq_define_step('q', 'b');
}
teardown
{
    DO $$ BEGIN
        PERFORM dlq_cancel(job_id) FROM dlq.jobs WHERE state <> 'cancelled';
        PERFORM dlq_drop_queue(queue) FROM dlq.queues;
    END $$;
}

session one
step one_begin { BEGIN; }
step one_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step one_enqueue { SELECT dlq_enqueue('q', jsonb_build_object()) IS NOT NULL AS enqueued; }
step one_create { SELECT dlq_define_queue('new', rate => 1), dlq_define_step('new', 'x'); }
step one_predicate_locks { SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND pid = pg_backend_pid(); }
step one_savepoint { SAVEPOINT early; }
step one_back { ROLLBACK TO early; }
step one_commit { COMMIT; }
step one_rollback { ROLLBACK; }

session two
step two_begin { BEGIN; }
step two_drop { SELECT dlq_drop_queue('q'); }
step two_recreate { SELECT dlq_define_queue('q'); }
step two_move { SELECT dlq_define_step('q', 'a', after => 'b'); }
step two_change { SELECT dlq_define_queue('q', rate => 5), dlq_pause('q'); }
step two_create { SELECT dlq_define_queue('new', jitter => 0), dlq_define_step('new', 'x'); }
step two_commit { COMMIT; }
step two_rollback { ROLLBACK; }
step show { SELECT queue, steps, rate, jitter, (SELECT count(*) FROM dlq.jobs j WHERE j.queue = q.queue) AS jobs FROM dlq.queues q ORDER BY 1; }

# A drop or a move waits for a producer, and is refused if that commits.
permutation one_begin one_enqueue two_drop one_commit show
permutation one_begin one_enqueue two_drop one_rollback show
permutation one_begin one_enqueue two_move one_commit show

# The lock that a savepoint gave back is taken again.
permutation one_begin one_savepoint one_enqueue one_back one_enqueue two_drop one_commit

# A producer waits for a drop, and its job never lands in a queue that is gone.
permutation two_begin two_drop one_enqueue two_commit show
permutation two_begin two_drop one_enqueue two_rollback show
permutation two_begin two_drop two_recreate one_enqueue two_commit show

# Other definitions and producers do not wait for each other, or conflict.
permutation one_serializable one_enqueue two_change one_enqueue one_predicate_locks one_commit show
permutation two_begin two_change one_enqueue two_commit show

# Two migrations at once both succeed, whatever the second one's snapshot.
permutation one_begin one_create two_create one_commit show
permutation one_serializable two_begin two_create one_create two_commit one_commit show
