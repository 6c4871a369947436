# Pull workers beside each other, and beside whoever ends their leases.
setup
{
    DO $$ BEGIN
        PERFORM dlq_define_queue('mail', idempotent => true, backoff => '0', keep_completed => '0');
        PERFORM dlq_enqueue_batch('mail', '[1, 2, 3]');
    END $$;
}
setup
{
    CREATE TABLE held AS SELECT lease FROM dlq_claim('mail', lease => '1 microsecond');
    CREATE FUNCTION complete() RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM dlq_complete(lease) FROM held;
        RETURN 'recorded';
    EXCEPTION WHEN OTHERS THEN
        RETURN SQLSTATE;
    END $$;
}

teardown
{
    DELETE FROM dlq.outbox;
    DROP TABLE held;
    DROP FUNCTION complete;
}

session a
step a_begin    { BEGIN; }
step a_claim    { SELECT payload FROM dlq_claim('mail', lease => '1h'); }
step a_complete { SELECT complete(); }
step a_extend   { SELECT dlq_extend(lease, '1h') > now() AS extended FROM held; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin        { BEGIN; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM held; }
step b_claim        { SELECT payload, attempt FROM dlq_claim('mail', 5, lease => '1h'); }
step b_complete     { SELECT complete(); }
step b_reap         { DO $$ BEGIN PERFORM dlq_run('mail'); END $$; }
step b_commit       { COMMIT; }
step b_rollback     { ROLLBACK; }

# A claim passes over another's job without waiting, and gets it after a rollback.
permutation a_begin a_claim b_claim a_rollback b_claim
permutation a_begin a_claim b_claim a_commit b_claim

# An old snapshot does not bring a claimed job back.
permutation b_serializable a_claim b_claim b_commit

# Of two completions, one counts.
permutation a_begin a_complete b_complete a_commit
permutation a_begin a_complete b_complete a_rollback

# A lease that is being completed or extended is not reaped, unless that rolls back.
permutation a_begin a_complete b_reap a_commit b_reap b_claim
permutation a_begin a_extend b_reap a_commit b_reap b_claim
permutation a_begin a_complete b_reap a_rollback b_reap b_claim

# A late success waits to learn whether the job was taken over.
permutation b_reap b_begin b_claim a_complete b_commit
permutation b_reap b_begin b_claim a_complete b_rollback b_claim
