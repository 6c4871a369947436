\set ECHO none
\i test/prop/setup.sql
\set ECHO all
-- Digests are equal exactly when the values are: each group of either kind is one of the other.
CREATE TABLE document AS
SELECT value, digest_json(value) AS digest
FROM (SELECT any_json(i % 4) FROM generate_series(1, 8000) i
      UNION ALL
      SELECT unnest('{[[]], "[[], []]", "[[[]]]", [1], [[1]], [100], [-100], 0.00, -0, [null]}'::jsonb[])
      ) AS d (value);
SELECT count(DISTINCT value) > 2000 AS varied,
       count(DISTINCT value::text) > count(DISTINCT value) AS has_other_spellings,
       count(DISTINCT value) = count(DISTINCT digest),
       count(DISTINCT value) = count(DISTINCT (value, digest))
FROM document;
SELECT digest_json('["ab", "c"]') = digest_json('["a", "bc"]'),
       digest_json('{"a": "b"}') = digest_json('["a", "b"]');

-- Stored keys depend on this value.
SELECT digest_json('{"order": 8821, "lines": [1.50, "é", true, null]}');

-- A lease token reads back in any case, and no damaged one is taken.
CREATE TABLE lease AS
SELECT id, fence, lease_print(id, fence) AS token
FROM (SELECT any_uuid(), 1 + (random() * 2 ^ (i % 63))::bigint FROM generate_series(1, 2000) i)
    AS l (id, fence);
SELECT count(*) FILTER (WHERE lease_parse(token) = id || ' ' || fence),
       count(*) FILTER (WHERE lease_parse(upper(token)) = id || ' ' || fence),
       count(lease_parse(left(token, any_int(0, 47)))),
       count(lease_parse(token || any_of('0', ' ', '00'))),
       count(lease_parse(overlay(token PLACING any_of('g', ' ', '-', 'é', E'\n')
                                 FROM any_int(1, 48)))),
       count(lease_parse(lease_print(id, 0)))
FROM lease;

SELECT name, finding(name)
FROM unnest('{proved,missing,doubled,different,unanswered,other,NULL}'::text[]) name;

-- Far more paths than the cache holds, each used several times.
SELECT count(*) FILTER (WHERE path_all(numbers, format('$[%s]', i)) = jsonb_build_array(i))
FROM (SELECT jsonb_agg(n) FROM generate_series(0, 999) n) AS a (numbers),
     (SELECT any_int(0, 999) FROM generate_series(1, 5000)) AS b (i);
