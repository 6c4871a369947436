\set ECHO none
\i test/prop/setup.sql
\set ECHO all
SELECT class(name)
FROM unnest(ARRAY['transport', ' Time-out ', 'CONTENTION', 'quota', 'downstream', 'crash',
                  'authentication', E'Authorisation\n', 'format', 'schema', 'reference',
                  'precondition', 'conflict', 'bug']) name;
SELECT class('transient');
\echo :LAST_ERROR_SQLSTATE
SELECT refusal($$class('')$$), left(refusal($$class(repeat('bug', 100))$$), 25);

SELECT classify_sqlstate(code) COLLATE "C", string_agg(code, ' ' ORDER BY code)
FROM unnest('{08000,08P01,57014,40001,40P01,55P03,53100,53300,58030,HV00N,28000,28P01,42501,22012,
              22P02,23502,23514,23503,P0002,55000,55006,23505,DQ409,23P01,40003,42P01,57P01,P0001,
              XX000}'::text[]) code
GROUP BY 1 ORDER BY 1;

SELECT classify_http(status, false), range_agg(int4range(status, status + 1))
FROM generate_series(100, 600) status GROUP BY 1 ORDER BY 1;
SELECT status, classify_http(status, true) FROM generate_series(100, 600) status
WHERE classify_http(status, true) <> classify_http(status, false);

-- The statuses that leave the effect unknown, without and with Retry-After.
SELECT retry_after, range_agg(int4range(status, status + 1))
FROM generate_series(100, 600) status, unnest('{f,t}'::bool[]) retry_after
WHERE http_is_unknown(status, retry_after) GROUP BY 1 ORDER BY 1;

-- The more specific code wins, whatever the order of the rules.
CREATE TABLE rule AS SELECT jsonb_array_elements('[
    {"code": "23505", "class": "contention"}, {"code": "Payments_Pkey", "success": true},
    {"code": "402", "class": "quota", "attempts": 9}, {"code": "card_declined", "class": "format"},
    {"code": "only_a_remedy"}, {"code": "p0001", "attempts": 2},
    {"class": "contention", "attempts": 20}]') AS rule;
SELECT failure, string_agg(DISTINCT apply_rules(queue, failure), ' or ')
FROM (SELECT (SELECT jsonb_build_object('rules', jsonb_agg(rule ORDER BY random() + i)) FROM rule)
      FROM generate_series(1, 30) i) AS q (queue),
     jsonb_array_elements('[
    {"class": "conflict", "code": "23505", "other": "payments_pkey"},
    {"class": "conflict", "code": "23505", "other": "orders_pkey"},
    {"class": "precondition", "code": "CARD_DECLINED", "other": "402"},
    {"class": "precondition", "code": "only_a_remedy", "other": "402"},
    {"class": "precondition", "code": "402"},
    {"class": "bug", "code": "P0001"},
    {"class": "contention", "code": "40001"},
    {"class": "timeout"}]') WITH ORDINALITY AS f (failure, n)
GROUP BY n, failure ORDER BY n;
