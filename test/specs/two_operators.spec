# Two operators deciding one case at once: the second waits, and then sees what the first did.

setup
{
    CREATE TABLE job (id uuid);
    CREATE FUNCTION refuse(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
    CREATE FUNCTION try(statement text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        reply text;
    BEGIN
        EXECUTE format(statement, (TABLE job)) INTO reply;
        RETURN coalesce(nullif(reply, ''), 'ok');
    EXCEPTION WHEN OTHERS THEN
        RETURN regexp_replace(SQLERRM, '[0-9a-f]+(-[0-9a-f]+)+', '<job>', 'g');
    END $$;
    DO $$ BEGIN
        PERFORM dlq_define_queue('q', handler => 'refuse');
        INSERT INTO job SELECT dlq_enqueue('q', jsonb_build_object());
        PERFORM dlq_run('q');
    END $$;
}

teardown
{
    DROP TABLE job;
    DROP EXTENSION dlq;
    DROP FUNCTION refuse, try;
    CREATE EXTENSION dlq;
}

session ann
setup           { BEGIN; }
step a_correct  { SELECT try($$SELECT version FROM dlq_correct(%L, 'ann', jsonb_build_object('a', 1))$$); }
step a_resolve  { SELECT try($$SELECT dlq_resolve(%L, 'ann')$$); }
step a_reissue  { SELECT try($$SELECT dlq_reissue(%L, 'ann', jsonb_build_object(), 'a') IS NOT NULL$$); }
step a_erase    { SELECT try($$SELECT dlq_erase(%L, 'ann')$$); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session bob
step b_correct   { SELECT try($$SELECT version FROM dlq_correct(%L, 'bob', jsonb_build_object('b', 2))$$); }
step b_resolve   { SELECT try($$SELECT dlq_resolve(%L, 'bob')$$); }
step b_reissue   { SELECT try($$SELECT dlq_reissue(%L, 'bob', jsonb_build_object(), 'b') IS NOT NULL$$); }
step b_erase     { SELECT try($$SELECT dlq_erase(%L, 'bob')$$); }
step b_reconcile { SELECT try($$SELECT verdict FROM dlq_reconcile(%L)$$); }
step b_dry_run   { SELECT try($$SELECT action FROM dlq_dry_run(%L)$$); }
step b_snapshot  { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM dlq.corrections; }
step b_commit    { COMMIT; }
step b_look
{
    SELECT state, payload, evidence ->> 'reason' AS closed_by, (SELECT count(*) FROM dlq.jobs) AS jobs,
           (SELECT count(*) FROM dlq.corrections) AS corrections
    FROM dlq.cases;
}

permutation a_correct b_correct a_commit b_look
permutation b_snapshot a_correct b_correct a_commit b_commit b_look
permutation a_correct b_correct a_rollback b_look
permutation a_resolve b_resolve a_commit b_look
permutation a_resolve b_resolve a_rollback b_look
permutation a_resolve b_correct a_commit b_look
permutation a_reissue b_reissue a_commit b_look
permutation a_correct b_erase a_commit b_look
permutation a_erase b_correct a_commit b_look
permutation a_resolve b_dry_run b_reconcile a_commit b_look
