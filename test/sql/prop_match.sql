\set ECHO none
\i test/prop/setup.sql
\set ECHO all
\set step '{"match": {"amount": "$.amount", "status": "\\"paid\\"", "live": true}}'
SELECT match_records(:'step', '{"amount": 100}', records)
FROM unnest(ARRAY['[{"amount": 100.0, "status": "paid", "live": true, "id": 1}]', '[]', '[{}, {}]',
                  '[{"amount": 90, "status": "paid", "live": true}]',
                  '[{"amount": "100", "live": true}]', '[7]', '{}', '1', NULL]::jsonb[]) records;

-- Without a match, one record is proof. A value that both sides lack is not.
SELECT match_records('{}', '{}', '[{}]');
SELECT match_records('{"match": {"amount": "$.amount"}}', '{}', '[{}]');

-- Ways to name a field.
SELECT field, match_records(jsonb_build_object('match', jsonb_build_object(field, '$.n')), '{"n": 1}',
                            '[{"a b": 1, "x.y": 1, "o": {"p": [0, {"q": 1}]}}]') ->> 0
FROM unnest(ARRAY['a b', 'x.y', 'o.p.1.q', '$.o.p[1].q', 'strict $."a b"', 'o.p.2.q', 'o.', '']) field;

-- A path that selects several values needs them all.
SELECT match_records('{"match": {"$.lines[*].sku": "$.skus[*]"}}', '{"skus": [1, 2]}', records)
FROM unnest(ARRAY['[{"lines": [{"sku": 1}, {"sku": 2}]}]', '[{"lines": [{"sku": 1}]}]']::jsonb[]) records;

-- Evidence is masked and small.
SELECT jsonb_array_elements(match_records(
    '{"match": {"to": "$.to", "born": "$.dob", "card.cvc": "$.c", "memo": "$.m"}, "redact": ["$.dob"]}',
    '{"to": "ann@example.com", "dob": "1990-01-01", "c": 123, "m": "hi"}',
    '[{"to": "ann(at)example", "born": "1990-01-02", "card": {"cvc": 124}, "memo": "pin=99"}]')
    -> 1 -> 'fields');
SELECT length(result::text) < 12000, result -> 1 -> 'more_fields'
FROM (SELECT jsonb_object_agg('f' || i, '$.big'::text), jsonb_object_agg('f' || i, repeat('é', 9000))
      FROM generate_series(1, 100) i) AS t (match, record),
     match_records(jsonb_build_object('match', match), jsonb_build_object('big', match),
                   jsonb_build_array(record)) result;

-- Proof is jsonb equality, and a correction differs exactly when a matched value does.
SELECT count(*) FILTER (WHERE a -> 'a' = b -> 'a') > 10 AS some_proved,
       count(*) FILTER (WHERE (match_records(step, a, jsonb_build_array(b)) ->> 0 = 'proved')
                              <> coalesce(a -> 'a' = b -> 'a', false)),
       count(*) FILTER (WHERE match_differs(step, a, b) <> (a -> 'a' IS DISTINCT FROM b -> 'a'))
FROM (SELECT any_json(1 + i % 2, '{a,b}'), any_json(1 + i % 2, '{a,b}')
      FROM generate_series(1, 6000) i) AS t (a, b),
     CAST('{"match": {"a": "strict $.a"}}' AS jsonb) step;

SELECT refusal(format('match_check(%L)', match))
FROM unnest(ARRAY['{}', '{"a": "$.a ? (@ == \"$\")", "$.b": "\"x\"", "c": 1, "$ref": null}', '[]',
                  '{"a": ""}', '{"$.": "$.a"}', '{"a": "$amount"}', '{"a": {"b": "$.b"}}']) match;
SELECT match_check('{"status": "paid"}');
