\set ECHO none
\i test/prop/setup.sql
\set ECHO all
SELECT pattern(line) FROM string_to_table($$insert or update on table "invoices" violates foreign key constraint "invoices_tax2_fkey"
null value in column "line2" of relation "t1" violates not-null constraint
function charge_v2(integer) does not exist
invalid input syntax for type integer: "a" or "b"
Key (id, code)=(7, x (y)) already exists.
order 8821 of cus_NffrFeUfNV can't be paid: -10.50 is below 'O'Brien's limit'
job 0194f3a2-7b1c-7def-8abc-0123456789ab   timed out at 2027-01-02T17:25:31.5+01:00
POST /orders/8821/refunds gave card_declined for [masked]
no stock for items 1, 2, 3
a value that was cut: 'abc$$, E'\n') line;
SELECT pattern(NULL) = '', pattern('') = '';

-- One cause has one signature, whatever its values, also when some of them are masked.
\set cause '{"queue": "orders", "step": "invoice", "class": "reference", "code": "23503", "version": "1"}'
SELECT count(DISTINCT message) > 1900, count(DISTINCT signature(:'cause', mask_text(message)))
FROM (SELECT format('order %s of %s failed at %s: code %L, items %s', any_int(-1000, 1000000),
                    any_of(any_uuid()::text, 'ann@example.com', 'ch_3' || any_text('abcXYZ', 14),
                           '4242424242424242'),
                    '2027-01-01'::timestamptz + random() * interval '1 year',
                    any_text('ab "(''é', any_int(1, 9)),
                    (SELECT string_agg(n::text, ', ') FROM generate_series(0, i % 5) n))
      FROM generate_series(1, 2000) i) AS t (message);

-- Each part of a cause sets it apart.
SELECT count(*), count(DISTINCT s), bool_and(s ~ '^[0-9a-f]{12}$')
FROM jsonb_array_elements('[{}, {"queue": "x"}, {"step": "x"}, {"class": "bug"}, {"code": null},
                            {"version": "2"}, {"queue": "ordersi", "step": "nvoice"}]') change,
     unnest('{constraint,column,table}'::text[]) kind, unnest('{a1,a2,_b,é}'::text[]) name,
     signature(:'cause'::jsonb || change, format('bad %s "%s"', kind, name)) s;

-- Stored cases depend on this value.
SELECT signature(:'cause', 'order 1 failed');
