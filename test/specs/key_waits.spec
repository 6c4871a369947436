# A concurrent duplicate waits for the first transaction's outcome.

setup
{
    CREATE TABLE writes (who text);
    CREATE FUNCTION note(payload jsonb) RETURNS void LANGUAGE sql
        AS $$ INSERT INTO writes VALUES (payload::text) $$;
    SELECT FROM dlq_define_queue('work', handler => 'note');
}

teardown
{
    SELECT FROM dlq_run();
    SELECT FROM dlq_drop_queue('work');
    DELETE FROM dlq.key;
    DROP FUNCTION note;
    DROP TABLE writes;
}

session a
setup { BEGIN; }
step a_enqueue { DO $$ BEGIN PERFORM dlq_enqueue('work', '"same"', key => 'k'); END $$; }
step a_once { SELECT dlq_once('pay', 'k', '1'), dlq_once_set_result('pay', 'k', '"from a"'); }
step a_savepoint { SAVEPOINT try; }
step a_undo { ROLLBACK TO try; }
step a_cancel { SELECT dlq_cancel(job_id) FROM dlq.jobs; }
step a_begin { BEGIN; }
step a_run { SELECT dlq_run(); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM writes; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM writes; }
step b_enqueue { CREATE TEMP TABLE got AS SELECT dlq_enqueue('work', '"same"', key => 'k') AS job_id; }
step b_batch { CREATE TEMP TABLE got AS SELECT dlq_enqueue_batch('work', '["same"]', ARRAY['k']) AS job_id; }
step b_differs { CREATE TEMP TABLE got AS SELECT dlq_enqueue('work', '"other"', key => 'k') AS job_id; }
step b_other_key { CREATE TEMP TABLE got AS SELECT dlq_enqueue('work', '"other"', key => 'l') AS job_id; }
step b_jobs { SELECT key, state, job_id IN (TABLE got) AS returned FROM dlq.jobs ORDER BY job_id; }
step b_once { SELECT dlq_once('pay', 'k', '1'), dlq_once_result('pay', 'k'); }
step b_cancel { SELECT dlq_cancel(job_id) FROM dlq.jobs; }
step b_run { SELECT dlq_run(); }
step b_state
{
    DO $$ BEGIN PERFORM dlq_once('pay', 'k', '1');
    EXCEPTION WHEN OTHERS THEN RAISE NOTICE 'SQLSTATE %', SQLSTATE; END $$;
}
step b_end { COMMIT; }
teardown { SET client_min_messages = warning; DROP TABLE IF EXISTS got; RESET client_min_messages; }

permutation a_enqueue b_enqueue a_commit b_jobs
permutation a_enqueue b_enqueue a_rollback b_jobs
permutation a_enqueue b_batch a_commit b_jobs
permutation a_enqueue b_differs a_commit
permutation a_enqueue b_differs a_rollback b_jobs
permutation a_savepoint a_enqueue b_differs a_undo b_jobs a_commit
permutation a_enqueue b_other_key a_commit b_jobs

permutation a_once b_once a_commit
permutation a_once b_once a_rollback

# Above READ COMMITTED, only a winner that the snapshot cannot see is an error.
permutation b_repeatable a_enqueue b_enqueue a_commit b_end
permutation b_serializable a_enqueue a_commit b_differs b_end
permutation b_repeatable a_enqueue b_enqueue a_rollback b_jobs b_end
permutation a_enqueue a_commit b_serializable b_enqueue b_jobs b_end
permutation b_repeatable a_once a_commit b_state b_end
permutation b_serializable a_once b_state a_commit b_end

# A cancel frees the key only if it commits.
permutation a_enqueue a_commit a_begin a_cancel b_differs a_commit b_jobs
permutation a_enqueue a_commit a_begin a_cancel b_enqueue a_rollback b_jobs
permutation b_other_key a_cancel b_cancel a_commit b_jobs
permutation b_other_key a_cancel b_cancel a_rollback b_jobs

# A job that another transaction is running is neither run again nor cancelled.
permutation b_other_key a_run b_run b_cancel a_commit b_jobs
