-- For the tests of cases: the order story, with its payment pulled by the test itself.
CREATE ROLE shop LOGIN;
GRANT ALL ON SCHEMA public TO shop;
SET ROLE shop;
CREATE TABLE stock (item text PRIMARY KEY, held integer);
CREATE TABLE taxes (code text PRIMARY KEY);
CREATE TABLE invoices (id serial, "order" integer, tax text REFERENCES taxes, charge jsonb);
CREATE TABLE charges (effect_key text, amount integer);
INSERT INTO stock VALUES ('pen', 0);
CREATE FUNCTION reserve(jsonb) RETURNS void LANGUAGE sql AS 'UPDATE stock SET held = held + 1';
CREATE FUNCTION invoice(job dlq.job) RETURNS integer LANGUAGE sql AS $$
    INSERT INTO invoices ("order", tax, charge)
    VALUES ((job.payload ->> 'order')::integer, job.payload ->> 'tax', job.results -> 'capture')
    RETURNING id $$;
CREATE FUNCTION find_charge(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('amount', amount) FROM charges c
    WHERE c.effect_key = job.effect_key $$;
RESET ROLE;

SELECT dlq_define_queue('orders', owner => 'shop', max_attempts => 1, value_path => '$.amount');
SELECT dlq_define_step('orders', 'reserve', handler => 'reserve');
SELECT dlq_define_step('orders', 'capture');
SELECT dlq_define_step('orders', 'invoice', handler => 'invoice');

CREATE FUNCTION add_probe(delay interval DEFAULT '0') RETURNS void LANGUAGE sql AS $$
    SELECT FROM dlq_define_step('orders', 'capture', probe => 'find_charge',
                                match => '{"amount": "$.amount"}', probe_delay => delay) $$;

-- Takes an order as far as it goes. Its capture is: ok, lost (charged, no reply), dropped (neither)
-- or refused.
CREATE FUNCTION place(n integer, capture text DEFAULT 'ok', extra jsonb DEFAULT '{}',
                      headers jsonb DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id uuid := dlq_enqueue('orders', jsonb_build_object('order', n, 'amount', 100, 'tax', 'X') || extra,
                           key => 'order:' || n, headers => headers);
    job dlq.job;
BEGIN
    PERFORM dlq_run('orders');
    SELECT * INTO STRICT job FROM dlq_claim('orders', in_transaction => true);
    INSERT INTO charges SELECT job.effect_key, 100 WHERE capture IN ('ok', 'lost');
    IF capture = 'ok' THEN
        PERFORM dlq_complete(job.lease, jsonb_build_object('charge', n) || extra);
    ELSE
        PERFORM dlq_fail(job.lease, CASE capture WHEN 'refused' THEN 'precondition' ELSE 'timeout' END,
                         'payment ' || capture);
    END IF;
    PERFORM dlq_run('orders');
    RETURN id;
END $$;

\i test/lib/show.sql
