\set ECHO none
\i test/lib/shop_regress.sql

SELECT place(1, extra => '{"email": "ann@example.com"}', headers => '{"source": "web"}') AS one \gset
SELECT place(2, extra => '{"amount": "12.50"}') AS two \gset
SELECT place(3, 'lost', '{"amount": "many"}') AS three \gset

-- The views
SELECT key, step, state, error_class, error_code, attempts, unknown_effects, value, summary,
       error = first_error FROM dlq.dead_letters ORDER BY key;
SELECT step, error_class, open, unknown_effects, value, recurrences, weighted_age > '0',
       oldest <= now() FROM dlq.signatures ORDER BY step;
SELECT signature FROM dlq.dead_letters WHERE job_id = :'one' \gset

-- The contact comes from the hold, the code's rule, the class's rule or the queue.
CREATE VIEW one AS SELECT state, contact, remedy FROM dlq.dead_letters WHERE key = 'order:1';
SELECT FROM dlq_define_queue('orders', contact => 'shop team');
TABLE one;
SELECT FROM dlq_define_error('orders', error_class => 'reference', contact => 'data team', remedy => 'add the row');
TABLE one;
SELECT FROM dlq_define_error('orders', code => '23503', contact => 'tax team');
TABLE one;
SELECT dlq_hold(:'one', 'asking legal', contact => 'legal');
TABLE one;
SELECT dlq_release(:'one', 'legal agrees');
TABLE one;

-- A hold lapses by itself.
SELECT refusal($$dlq_hold(%L, 'x', now() - interval '1s')$$, :'one');
SELECT dlq_hold(:'one', 'for an hour', now() + '1 hour', 'legal');
TABLE one;
UPDATE dlq.quarantine SET held_until = now() - interval '1s' WHERE job_id = :'one';
TABLE one;

-- Inspecting a case, a live job and a completed one
SELECT i -> 'state', i -> 'payload', i -> 'headers', jsonb_array_length(i -> 'effects'),
       i #> '{attempts,0,error_class}', jsonb_path_query_array(i, '$.audit[*].action')
FROM dlq_inspect(:'one') i;
INSERT INTO taxes VALUES ('OK');
SELECT place(4, extra => '{"tax": "OK"}') AS done \gset
SELECT dlq_enqueue('orders', '{"password": "hunter22"}', run_at => now() + '1 day') AS live \gset
SELECT i -> 'state', i -> 'payload', jsonb_array_length(i -> 'effects') FROM dlq_inspect(:'done') i;
SELECT i -> 'state', i -> 'payload', jsonb_array_length(i -> 'effects') FROM dlq_inspect(:'live') i;
SELECT refusal('dlq_inspect(gen_random_uuid())');
SELECT refusal('dlq_inspect(NULL)');

-- A redact path hides what is stored already.
SELECT FROM dlq_define_queue('orders', redact => '{$.amount}');
SELECT value, summary FROM dlq.dead_letters WHERE job_id = :'two';

CREATE FUNCTION greet(jsonb) RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN RAISE 'cannot greet %', $1 ->> 'name'; END $$;
SELECT FROM dlq_define_queue('hello', handler => 'greet');
SELECT dlq_enqueue('hello', '{"name": "Zelda"}') AS hello \gset
SELECT FROM dlq_run('hello');
SELECT FROM dlq_replay(queue => 'hello', reason => 'trying');
CREATE VIEW hello AS
    SELECT d.error, d.first_error, a.error AS attempt, s.error AS cause, dlq_inspect(job_id) -> 'replays' AS replays
    FROM dlq.dead_letters d JOIN dlq.attempts a USING (job_id) JOIN dlq.signatures s USING (signature)
    WHERE d.queue = 'hello';
SELECT error, first_error, attempt, cause, replays #>> '{0,decision}' FROM hello;
SELECT FROM dlq_define_queue('hello', redact => '{$.name}');
SELECT error, first_error, attempt, cause, replays #>> '{0,decision}' FROM hello;
SELECT dlq_erase(:'hello', 'done with it');

-- Revealing
SELECT dlq_reveal(:'one', 'writing to ann@example.com'), dlq_reveal(:'live', 'support');
SELECT refusal($$dlq_reveal(%L, ' ')$$, :'one');
BEGIN READ ONLY;
SELECT refusal($$dlq_reveal(%L, 'unseen')$$, :'one');
ROLLBACK;

-- Resolving
SELECT dlq_resolve(:'two', 'invoiced by hand');
SELECT state, verdict, evidence ->> 'reason', closed_at IS NOT NULL FROM dlq.cases WHERE job_id = :'two';
SELECT key FROM dlq.dead_letters ORDER BY key;
SELECT refusal($$dlq_resolve(%L, 'again')$$, :'two');
SELECT refusal($$dlq_resolve(%L, 'x')$$, :'live');
SELECT refusal($$dlq_hold(%L, 'x')$$, :'done');

-- A fix, and its recurrence
SELECT dlq_mark_fixed(' ' || upper(:'signature'), 'added the code', version => 'v2');
SELECT fixed_at IS NOT NULL, fixed_version, recurrences FROM dlq.signatures WHERE signature = :'signature';
SELECT place(5) IS NOT NULL;
SELECT open, recurrences FROM dlq.signatures WHERE signature = :'signature';
SELECT refusal($$dlq_mark_fixed('nope', 'x')$$);

SELECT action, reason FROM dlq.audit_log WHERE job_id IS NOT NULL OR action = 'mark_fixed' ORDER BY at;
