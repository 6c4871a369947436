-- The application: a small shop, with a function for each of an order's SQL steps.
CREATE TABLE orders (id int PRIMARY KEY, amount int NOT NULL);
CREATE TABLE reservations (order_id int NOT NULL);
CREATE TABLE tax_codes (code text PRIMARY KEY);
CREATE TABLE invoices (order_id int NOT NULL, tax_code text REFERENCES tax_codes, charge text);
CREATE TABLE sent_mail (order_id int NOT NULL, effect_key text NOT NULL);
INSERT INTO tax_codes VALUES ('DE-19');

CREATE FUNCTION reserve_stock(payload jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO reservations VALUES ((payload ->> 'order')::int)
$$;

CREATE FUNCTION create_invoice(job dlq.job) RETURNS void LANGUAGE sql AS $$
    INSERT INTO invoices
    VALUES ((job.payload ->> 'order')::int, job.payload ->> 'tax', job.results #>> '{capture,id}')
$$;

-- A probe: what the mail system holds for this job.
CREATE FUNCTION mail_sent(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql STABLE AS $$
    SELECT to_jsonb(m) FROM sent_mail m WHERE m.effect_key = job.effect_key::text
$$;
