-- Jobs in every state, each with a key that says which. :pay is a payment service's URL.
SELECT 'CREATE ROLE ' || name || ' LOGIN' FROM unnest('{app,auditor}'::text[]) name
WHERE to_regrole(name) IS NULL \gexec
GRANT ALL ON SCHEMA public TO app;
SET ROLE app;
CREATE TABLE written (step text, key text, id serial PRIMARY KEY);
CREATE FUNCTION note(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF job.payload ->> 'fail' = job.step THEN
        PERFORM dlq_raise('reference', 'no such thing');
    END IF;
    INSERT INTO written VALUES (job.step, job.key);
END $$;
RESET ROLE;

SELECT dlq_define_queue('orders', owner => 'app');
SELECT dlq_define_step('orders', 'reserve', handler => 'note');
SELECT dlq_set_secret('orders', 'token', 'sk_test_1');
SELECT dlq_define_step('orders', 'capture', url => :'pay' || '/charges',
    headers => '{"Authorization": "Bearer {secret.token}"}',
    probe_url => :'pay' || '/charges?key={effect_key}', probe_delay => '0');
SELECT dlq_define_step('orders', 'invoice', handler => 'note');
SELECT dlq_define_error('orders', code => '418', error_class => 'quota');
SELECT dlq_define_queue('hooks', owner => 'app', url => :'pay' || '/hooks', idempotent => true);
SELECT dlq_define_queue('books', owner => 'app', handler => 'note', backoff => '1h', retry_window => '1 day');
SELECT dlq_define_queue('mail', owner => 'app', backoff => '1h', retry_window => '1 day');
SELECT dlq_grant('auditor', '{read}', queue => 'orders');
SELECT dlq_schedule('yearly', '0 0 1 1 *', 'books');
SELECT dlq_once('signup', 'ada');

SELECT dlq_enqueue('books', '{}', key => 'done');
SELECT dlq_enqueue('books', '{"fail": "main"}', key => 'dead') AS dead \gset
SELECT dlq_run('books');
SELECT dlq_correct(:'dead', 'a typing error', patch => '{"fail": null}');
SELECT dlq_cancel(dlq_enqueue('books', '{}', key => 'cancelled'));
SELECT dlq_enqueue('books', '{}', key => 'first', ordering_key => 'lane', version => 1);
SELECT dlq_enqueue('books', '{}', key => 'second', ordering_key => 'lane', version => 2);

SELECT dlq_enqueue('mail', '{}', key => 'retrying');
SELECT lease FROM dlq_claim('mail') \gset
SELECT dlq_fail(:'lease', 'quota', 'slow down');
SELECT dlq_enqueue('mail', '{}', key => 'leased');
SELECT dlq_claim('mail', lease => '1h');
SELECT dlq_enqueue('mail', '{}', key => 'unsent', ordering_key => 'ada');
SELECT dlq_enqueue('mail', '{}', key => 'behind', ordering_key => 'ada');
SELECT dlq_enqueue('mail', '{}', key => 'later', run_at => now() + '1 day');

SELECT dlq_enqueue('orders', '{"amount": 100}', key => 'order');
SELECT dlq_enqueue('hooks', '{}', key => 'hook');
