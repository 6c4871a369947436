# Two operators work on the same dead letters at once. Each effect happens once.

setup
{
    CREATE TABLE fixed (yes boolean);
    CREATE TABLE done (step text, n integer);
    CREATE FUNCTION step(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        IF job.step = 'invoice' THEN
            PERFORM 1 / count(*) FROM public.fixed;
        END IF;
        INSERT INTO public.done VALUES (job.step, (job.payload ->> 'n')::integer);
    END $$;
    CREATE VIEW first AS
        SELECT job_id FROM dlq.cases WHERE queue = 'orders' AND key = '1';
    CREATE VIEW plans AS
        SELECT min(replay_id) AS mine, max(replay_id) AS yours FROM dlq.replays WHERE jobs = 2;
    DO $$
    BEGIN
        PERFORM dlq_define_queue('orders');
        PERFORM dlq_define_step('orders', 'charge', handler => 'step');
        PERFORM dlq_define_step('orders', 'invoice', handler => 'step');
        PERFORM dlq_enqueue('orders', jsonb_build_object('n', n), key => n::text)
        FROM generate_series(1, 2) n;
        PERFORM dlq_run();
        INSERT INTO fixed VALUES (true);
        PERFORM dlq_replay(queue => 'orders', reason => 'mine');
        PERFORM dlq_replay(queue => 'orders', reason => 'yours');
    END $$;
}

teardown
{
    DROP TABLE fixed, done;
    DROP EXTENSION dlq CASCADE;
    CREATE EXTENSION dlq;
}

session a
setup { SET client_min_messages = warning; BEGIN; }
step a_replay { SELECT replay_id, state FROM dlq_replay((TABLE first), 'a'); }
step a_approve { SELECT state FROM plans, dlq_approve(mine, 2); }
step a_correct { SELECT version FROM dlq_correct((TABLE first), 'a', patch => jsonb_build_object('n', 10)); }
step a_stop { SELECT dlq_stop_replay(mine, 'a') FROM plans; }
step a_run { SELECT dlq_run() > 0 AS ran; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET client_min_messages = warning; }
step b_replay { SELECT replay_id, state FROM dlq_replay((TABLE first), 'b'); }
step b_approve { SELECT state FROM plans, dlq_approve(mine, 2); }
step b_approve_other { SELECT state FROM plans, dlq_approve(yours, 2); }
step b_run { SELECT dlq_run() > 0 AS ran; }
step count { SELECT step, n, count(*) FROM done GROUP BY 1, 2 ORDER BY 1, 2; }
step replays { SELECT reason, state, succeeded, left_out FROM dlq.replays ORDER BY replay_id; }

# The second click waits for the first, and acts only if that rolls back.
permutation a_replay b_replay a_commit b_run count replays
permutation a_replay b_replay a_rollback b_run count replays

# The same plan is approved twice, or approved while it is being stopped.
permutation a_approve b_approve a_commit b_run count replays
permutation a_stop b_approve a_commit b_run count replays

# Two plans, or a plan and a single replay, hold the same jobs.
permutation b_approve_other a_approve a_run b_run a_commit b_run count replays
permutation b_approve a_replay b_run a_commit b_run count replays

# A correction is made while an approved plan is starting.
permutation b_approve a_correct b_run a_commit b_run count replays
