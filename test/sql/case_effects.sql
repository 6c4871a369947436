\set ECHO none
\i test/lib/shop_regress.sql

SELECT place(1, 'lost') AS lost \gset
SELECT place(2, 'dropped') AS dropped \gset
SELECT place(3) AS paid \gset
SELECT place(4, 'refused') AS refused \gset

SELECT refusal($$dlq_set_effect(%L, 'capture', 'maybe', 'x')$$, :'lost');
SELECT refusal($$dlq_set_effect(%L, 'capture', 'absent', 'x', '{}')$$, :'lost');
SELECT refusal($$dlq_set_effect(%L, 'Capture ', 'done', 'x')$$, :'lost');
SELECT refusal($$dlq_set_effect(%L, 'reserve', 'absent', 'x')$$, :'lost');
SELECT refusal($$dlq_set_effect(%L, 'invoice', 'done', 'x')$$, :'paid');
SELECT refusal($$dlq_set_effect(%L, 'capture', 'absent', 'x')$$, :'paid');

SELECT dlq_set_effect(:'lost', 'capture', ' Done ', 'on the statement', '{"charge": "ch_1"}');
SELECT dlq_set_effect(:'dropped', 'capture', 'absent', 'not on the statement');
SELECT dlq_set_effect(:'refused', 'capture', 'done', 'paid at the desk');
SELECT key, state, unknown_effects, effects(job_id) FROM dlq.dead_letters ORDER BY key;

-- A replay skips the one, with the result that was given, and sends the other.
INSERT INTO taxes VALUES ('X');
SELECT will_run, will_skip FROM dlq_replay(:'lost', 'settled');
SELECT dlq_run('orders') > 0;
SELECT "order", charge FROM invoices;
SELECT will_run, will_skip FROM dlq_replay(:'dropped', 'settled');
SELECT dlq_run('orders') >= 0;

-- A case that is being replayed cannot be changed.
SELECT state FROM dlq.dead_letters WHERE job_id = :'dropped';
SELECT refusal($$dlq_set_effect(%L, 'capture', 'done', 'x')$$, :'dropped');
SELECT call, left(refusal(call, :'dropped'), 33) FROM unnest(ARRAY[
    $$dlq_correct(%L, 'x', '{"a": 1}')$$, $$dlq_withdraw_correction(%L, 'x')$$,
    $$dlq_reissue(%L, 'x', '{}', 'k')$$, $$dlq_hold(%L, 'x')$$, $$dlq_release(%L, 'x')$$,
    $$dlq_resolve(%L, 'x')$$, $$dlq_erase(%L, 'x')$$, $$dlq_dry_run(%L)$$]) call;
SELECT verdict, evidence FROM dlq_reconcile(:'dropped');

SELECT dlq_complete(lease) IS NOT NULL FROM dlq_claim('orders');

-- A doubt about a compensation
SELECT place(5, extra => '{"tax": "Y"}') AS undone \gset
SELECT place(6, extra => '{"tax": "Y"}') AS kept \gset
UPDATE dlq.quarantine SET progress = jsonb_set(progress, '{1}', progress -> 1 || '{"state": "unknown", "undoing": true}')
WHERE job_id IN (:'undone', :'kept');
SELECT dlq_set_effect(:'undone', 'capture', 'done', 'the refund arrived');
SELECT dlq_set_effect(:'kept', 'capture', 'absent', 'no refund arrived');
SELECT effects(:'undone'), effects(:'kept');
