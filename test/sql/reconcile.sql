\set ECHO none
\i test/lib/shop_regress.sql

SELECT place(1, 'lost') AS lost \gset
SELECT place(2, 'dropped') AS dropped \gset
SELECT place(3) AS paid \gset
INSERT INTO taxes VALUES ('OK');
SELECT place(4, extra => '{"tax": "OK"}') AS done \gset
CREATE VIEW standing AS
    SELECT key, state, verdict, unknown_effects, effects(job_id) FROM dlq.cases ORDER BY key;

-- With no probe, nothing is learned.
SELECT verdict, count(*) FROM dlq_reconcile() GROUP BY 1;
SELECT verdict FROM dlq_reconcile(:'done');
TABLE standing;

-- A record settles a doubt at once; the lack of one only after probe_delay.
SELECT add_probe('1 hour');
SELECT count(*) FROM dlq_reconcile();
TABLE standing;
SELECT add_probe('0');
SELECT verdict, evidence -> 'remaining' FROM dlq_reconcile(:'dropped');
TABLE standing;

-- A look that finds nothing new leaves a plan valid.
SELECT sum(revision) AS revisions FROM dlq.quarantine \gset
SELECT count(*) FROM dlq_reconcile();
SELECT sum(revision) = :revisions FROM dlq.quarantine;

-- A completed job: converged, then different, doubled, missing and mended
SELECT verdict, evidence FROM dlq_reconcile(:'done');
SELECT count(*) FROM dlq.cases WHERE job_id = :'done';
UPDATE charges SET amount = 90;
SELECT verdict, evidence #> '{steps,1}' FROM dlq_reconcile(:'done');
SELECT step, state, error_class, error_code, error FROM dlq.dead_letters WHERE job_id = :'done';
SELECT state FROM dlq.jobs WHERE job_id = :'done';
UPDATE charges SET amount = 100;
INSERT INTO charges SELECT * FROM charges;
SELECT verdict, evidence #> '{steps,1}' FROM dlq_reconcile(:'done');
CREATE TABLE saved AS SELECT DISTINCT * FROM charges;
DELETE FROM charges;
SELECT verdict, evidence #> '{steps,1}' FROM dlq_reconcile(:'done');
INSERT INTO charges TABLE saved;
SELECT verdict FROM dlq_reconcile(:'done');
SELECT state, verdict FROM dlq.cases WHERE job_id = :'done';

-- A closed case reopens on a divergence. A hold outlasts a reconcile, and a person can overrule.
UPDATE charges SET amount = 90;
SELECT verdict FROM dlq_reconcile(:'done');
SELECT dlq_hold(:'done', 'asking the bank');
SELECT verdict FROM dlq_reconcile(:'done');
SELECT state FROM dlq.dead_letters WHERE job_id = :'done';
SELECT dlq_release(:'done', 'the bank answered');
SELECT state FROM dlq.dead_letters WHERE job_id = :'done';
SELECT dlq_set_effect(:'done', 'capture', 'done', 'a discount');
SELECT verdict FROM dlq_reconcile(:'done');
SELECT state, verdict FROM dlq.cases WHERE job_id = :'done';
UPDATE charges SET amount = 100;

-- A missing record that a person confirms is sent again.
SELECT place(5, extra => '{"tax": "OK"}') AS missing \gset
DELETE FROM charges WHERE effect_key NOT IN (SELECT effect_key FROM saved);
SELECT verdict FROM dlq_reconcile(:'missing');
SELECT dlq_set_effect(:'missing', 'capture', 'absent', 'the bank lost it');
SELECT state FROM dlq.dead_letters WHERE job_id = :'missing';
SELECT step, action FROM dlq_dry_run(:'missing');

-- A probe that fails gives no answer.
ALTER TABLE charges RENAME TO gone;
SELECT verdict, evidence #> '{steps,1}' FROM dlq_reconcile(:'paid');
ALTER TABLE gone RENAME TO charges;

-- By signature and by replay
INSERT INTO taxes VALUES ('X');
SELECT signature FROM dlq.dead_letters WHERE job_id = :'paid' \gset
SELECT job_id = :'paid', verdict FROM dlq_reconcile(signature => :'signature');
SELECT replay_id FROM dlq_replay(:'paid', 'tax code added') \gset
SELECT dlq_run('orders') > 0;
SELECT job_id = :'paid', verdict FROM dlq_reconcile(replay_id => :replay_id);

-- A job that was undone
SET ROLE shop;
CREATE FUNCTION undo(jsonb) RETURNS void LANGUAGE sql AS '';
RESET ROLE;
SELECT FROM dlq_define_step('orders', 'reserve', compensate => 'undo');
SELECT place(6, 'refused') AS undone \gset
SELECT replay_id FROM dlq_replay(:'undone', 'given up', action => 'compensate') \gset
SELECT FROM dlq_approve(:replay_id, 1, start_at => now());
SELECT dlq_run('orders') > 0;
SELECT verdict, evidence FROM dlq_reconcile(:'undone');

-- With no probe, only trust_ack closes a case.
SELECT FROM dlq_define_queue('mail', owner => 'shop', max_attempts => 1);
SELECT dlq_enqueue('mail', '{}') AS mail \gset
SELECT count(dlq_fail(lease, 'timeout', 'no reply')) FROM dlq_claim('mail');
SELECT dlq_set_effect(:'mail', 'main', 'done', 'it arrived');
SELECT verdict FROM dlq_reconcile(:'mail');
SELECT state FROM dlq.cases WHERE job_id = :'mail';
SELECT FROM dlq_define_step('mail', 'main', trust_ack => true);
SELECT verdict FROM dlq_reconcile(:'mail');
SELECT state FROM dlq.cases WHERE job_id = :'mail';

-- A live job, a cancelled one and a resolved case
SELECT dlq_enqueue('mail', '{}') AS live \gset
SELECT verdict, evidence FROM dlq_reconcile(:'live');
SELECT dlq_cancel(:'live');
SELECT verdict FROM dlq_reconcile(:'live');
SELECT dlq_resolve(:'dropped', 'the customer left');
SELECT verdict FROM dlq_reconcile(:'dropped');

SELECT refusal('dlq_reconcile(job_id => NULL)');
SELECT refusal('dlq_reconcile(replay_id => 99)');
SELECT refusal($$dlq_reconcile(signature => 'nope')$$);
SELECT refusal($$dlq_reconcile(signature => ' ')$$);
SELECT refusal('dlq_reconcile(%L, 1)', :'paid');
