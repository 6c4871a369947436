-- A shop for the replay tests. An order reserves stock, is charged and is invoiced; the invoice
-- fails until its tax code exists. Every effect, and every undoing, is a row of "done".
CREATE TABLE tax_code (code text PRIMARY KEY);
CREATE TABLE done (seq serial, what text, n integer, effect_key text);
CREATE TABLE refused (what text PRIMARY KEY);

CREATE FUNCTION act(job dlq.job, act text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM public.refused WHERE what = act) THEN
        PERFORM public.dlq_raise('precondition', act || ' is refused');
    END IF;
    INSERT INTO public.done (what, n, effect_key)
    VALUES (act, (job.payload ->> 'n')::integer, job.effect_key);
END $$;

CREATE FUNCTION step(job dlq.job) RETURNS void LANGUAGE sql
    AS $$ SELECT public.act(job, job.step) $$;
CREATE FUNCTION undo(job dlq.job) RETURNS void LANGUAGE sql
    AS $$ SELECT public.act(job, 'undo ' || job.step) $$;
CREATE FUNCTION invoice(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM public.tax_code WHERE code = job.payload ->> 'tax') THEN
        PERFORM public.dlq_raise('reference', format('unknown tax code "%s"', job.payload ->> 'tax'));
    END IF;
    PERFORM public.act(job, 'invoice');
END $$;

CREATE PROCEDURE define_shop(queue text) LANGUAGE sql AS $$
    SELECT dlq_define_queue(queue);
    SELECT dlq_define_step(queue, 'reserve', handler => 'step', compensate => 'undo');
    SELECT dlq_define_step(queue, 'charge', handler => 'step', compensate => 'undo');
    SELECT dlq_define_step(queue, 'invoice', handler => 'invoice');
$$;

-- Orders first to last, enqueued in that order and run into quarantine.
CREATE PROCEDURE fail_orders(queue text, first integer, last integer, tax text) LANGUAGE sql AS $$
    SELECT dlq_enqueue(queue, jsonb_build_object('n', n, 'tax', tax), key => 'order ' || n)
    FROM generate_series(first, last) n;
    SELECT dlq_run(queue);
$$;

CREATE FUNCTION job(n integer) RETURNS uuid LANGUAGE sql
    AS $$ SELECT job_id FROM dlq.cases WHERE key = 'order ' || n $$;

-- Ids and signatures differ from run to run.
CREATE FUNCTION plain(words text) RETURNS text LANGUAGE sql AS $$
    SELECT regexp_replace(regexp_replace(words, '[0-9a-f-]{36}', 'ID', 'g'), '\m[0-9a-f]{12}\M', 'SIG', 'g')
$$;

CREATE FUNCTION last_replay() RETURNS bigint LANGUAGE sql
    AS $$ SELECT max(replay_id) FROM dlq.replays $$;

-- Approve the latest plan as it stands, and work it.
CREATE PROCEDURE go() LANGUAGE sql AS $$
    SELECT dlq_approve(replay_id, jobs) FROM dlq.replays WHERE replay_id = last_replay();
    SELECT dlq_run();
$$;

CREATE VIEW status AS
SELECT state, plain(stop_reason) AS stop_reason, jobs, succeeded, failed, left_out, remaining,
    effects_avoided
FROM dlq.replays WHERE replay_id = last_replay();

CREATE VIEW items AS
SELECT decision, why, outcome, count(*) FROM dlq.replay_items WHERE replay_id = last_replay()
GROUP BY 1, 2, 3 ORDER BY decision COLLATE "C", why COLLATE "C", outcome COLLATE "C";

CREATE VIEW effects AS
SELECT what, count(*), count(DISTINCT n) AS orders FROM done GROUP BY what ORDER BY what COLLATE "C";
