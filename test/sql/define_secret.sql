\set SHOW_CONTEXT never
\pset null -
CREATE ROLE regress_other LOGIN;
CREATE VIEW origins AS
    SELECT name, ARRAY(SELECT unnest(origins) ORDER BY 1) AS origins FROM dlq.secret ORDER BY name;

-- A secret goes where the steps pointed when it was set.
SELECT dlq_define_queue('pay');
SELECT dlq_define_step('pay', 'charge', url => 'HTTPS://Pay.example.com/charges',
    headers => '{"Authorization": "Bearer {secret.api_key}", "X-Tenant": "plain-header-value"}');
SELECT dlq_set_secret('pay', 'api_key', E'correct-horse\n');
SELECT value FROM dlq.secret;
SELECT dlq_define_step('pay', 'charge', url => 'https://pay.example.com/v2/charges');
SELECT dlq_define_step('pay', 'charge', url => 'https://elsewhere.example.com/charges');
SELECT * FROM origins;
SELECT dlq_set_secret('pay', 'api_key', 'correct-horse');
SELECT * FROM origins;

-- Set before its step, it follows the first use by the same login role, and by no other.
SELECT dlq_set_secret('pay', 'early', 'battery-staple'), dlq_set_secret('pay', 'theirs', 'troubadour');
SELECT dlq_define_step('pay', 'hook', url => 'https://hook.example.com/', sign_with => '{early}');
SELECT dlq_grant('regress_other', '{define,read}', 'pay');
SET SESSION AUTHORIZATION regress_other;
SELECT dlq_define_step('pay', 'third', url => 'https://third.example.com/{ Secret.theirs }');
RESET SESSION AUTHORIZATION;
SELECT dlq_define_step('pay', 'hook', url => 'https://moved.example.com/');
SELECT * FROM origins;

-- No view shows a secret or a header's value, even where a definition repeats one.
SELECT dlq_define_step('pay', 'charge', url => 'https://elsewhere.example.com/correct-horse',
    body => '{"login": "correct-horse", "amount": "{$.amount}"}');
SELECT dlq_pause('pay', 'correct-horse has leaked');
SELECT url, headers, body FROM dlq.steps WHERE step = 'charge';
SELECT secrets, pause_reason FROM dlq.queues;
SELECT count(*) AS rows, count(*) FILTER (WHERE shown ~ 'horse|staple|troubadour|plain-header') AS leaks
FROM (SELECT q::text FROM dlq.queues q UNION ALL SELECT s::text FROM dlq.steps s
      UNION ALL SELECT a::text FROM dlq.audit_log a) views (shown);

-- The maskers do not tell a right guess from a wrong one.
SELECT queue_id AS pay FROM dlq.queue \gset
SET ROLE regress_other;
SELECT guess, dlq.mask_text(:pay, NULL, guess), dlq.mask_json(:pay, NULL, to_jsonb(guess))
FROM unnest('{correct-horse, incorrect-mule}'::text[]) guess;
RESET ROLE;

-- Bad input. No error repeats the value.
SELECT dlq_set_secret('pay', 'the value, by mistake', 'api_key');
SELECT dlq_set_secret('pay', 'api_key', NULL);
SELECT dlq_set_secret('pay', 'api_key', ' ');
SELECT dlq_set_secret('pay', 'api_key', repeat('x', 16385));

SELECT dlq_drop_secret('pay', 'early');
SELECT dlq_define_step('pay', 'hook', reset => '{sign_with}');
SELECT dlq_drop_secret('pay', 'early');
SELECT dlq_drop_secret('pay', 'early');
SELECT action, detail FROM dlq.audit_log WHERE action ~ 'secret' ORDER BY at;

-- Masking does not confirm a guess at how a secret starts.
SELECT FROM dlq_define_queue('guessed');
SELECT FROM dlq_set_secret('guessed', 'login', 'marzipan77');
SELECT FROM dlq_pause('guessed', 'm... marzipa... marzipan77');
SELECT pause_reason FROM dlq.queues WHERE queue = 'guessed';
