\set ECHO none
\i test/lib/shop_regress.sql

SELECT place(1, extra => '{"email": "ann@example.com"}') AS job \gset
SELECT add_probe();
INSERT INTO taxes VALUES ('VAT');

-- Each patch applies to the version in force, and the original stays.
SELECT * FROM dlq_correct(:'job', 'typo', patch => '{"tax": "VAT"}');
SELECT * FROM dlq_correct(:'job', 'clicked twice', patch => '{"tax": "VAT"}');
SELECT (dlq_correct(:'job', 'new address', patch => '{"email": "bob@example.com", "note": 1}')).*;
SELECT dlq_reveal(:'job', 'checking');
SELECT summary FROM dlq.dead_letters;
SELECT step, action FROM dlq_dry_run(:'job');

SELECT refusal($$dlq_correct(%L, 'x')$$, :'job');
SELECT refusal($$dlq_correct(%L, 'x', '{}', '{}')$$, :'job');
SELECT refusal($$dlq_correct(%L, 'x', '[{"op": "remove", "path": "/tax"}]')$$, :'job');
SELECT refusal($$dlq_correct(%L, 'x', jsonb_build_object('big', repeat('x', 17000000)))$$, :'job');

-- What a view has masked must not be written back.
SELECT refusal($$dlq_correct(job_id, 'x', payload => payload || '{"note": 2}') FROM dlq.cases$$);
SELECT refusal($$dlq_reissue(job_id, 'x', payload, 'new') FROM dlq.cases$$);

-- The amount was charged, so it cannot change.
SELECT refusal($$dlq_correct(%L, 'x', '{"amount": 90}')$$, :'job');
SELECT refusal($$dlq_correct(%L, 'x', payload => '{"tax": "VAT"}')$$, :'job');

-- Withdrawing steps back, and no version number is used twice.
SELECT dlq_withdraw_correction(:'job', 'wrong customer');
SELECT version, in_force, withdrawn_at IS NOT NULL, reason FROM dlq.corrections ORDER BY version;
SELECT dlq_withdraw_correction(:'job', 'start again');
SELECT refusal($$dlq_withdraw_correction(%L, 'x')$$, :'job');
SELECT step, action FROM dlq_dry_run(:'job');
SELECT * FROM dlq_correct(:'job', 'whole', payload => '{"order": 1, "amount": 100.0, "tax": "VAT"}');

-- A reissue could repeat effects.
SELECT refusal($$dlq_reissue(%L, 'x', '{}', 'order:1b')$$, :'job');

SELECT FROM dlq_define_queue('bills', owner => 'shop', handler => 'invoice');
SELECT dlq_enqueue('bills', '{"order": 7, "tax": "X"}', 'bill:7', '{"subject": "u1"}',
                   ordering_key => 'k') AS bill \gset
SELECT dlq_run('bills');
SELECT refusal($$dlq_reissue(%L, 'x', '{"order": 7, "tax": "X"}', 'bill:7')$$, :'bill');
SELECT dlq_reissue(:'bill', 'wrong order', '{"order": 8, "tax": "VAT"}', 'bill:8') AS new \gset
SELECT state, verdict, reissued_as = :'new' FROM dlq.cases WHERE job_id = :'bill';
SELECT plain(dlq_inspect(:'new') ->> 'headers');
SELECT refusal($$dlq_reissue(%L, 'again', '{"order": 8, "tax": "VAT"}', 'bill:9')$$, :'bill');
SELECT dlq_run('bills');
SELECT "order" FROM invoices;

SELECT action, reason FROM dlq.audit_log WHERE job_id IS NOT NULL ORDER BY at;
