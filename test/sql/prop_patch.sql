\set ECHO none
\i test/prop/setup.sql
\set ECHO all
SELECT patch_apply('{"tax": "XX", "to": {"city": "Oslo", "zip": 1}, "tags": [1, 2], "gift": null}',
                   '{"tax": "NO", "to": {"zip": null, "floor": {"n": 2, "x": null}}, "tags": [null]}');
SELECT patch_apply('[1]', '{"a": 1}'), patch_apply('{"a": 1}', '[1]'), patch_apply('{"a": 1}', 'null'),
       patch_apply(NULL, '{"a": null}');

CREATE TABLE pair AS SELECT any_json(3) AS a, any_json(3) AS b FROM generate_series(1, 2000);

-- The same rule in SQL gives the same result, and a patch can be applied twice.
CREATE FUNCTION merged(target jsonb, patch jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(patch) <> 'object' THEN
        RETURN patch;
    END IF;
    RETURN (SELECT coalesce(jsonb_object_agg(key, coalesce(merged(t.value, p.value), t.value)), '{}')
            FROM jsonb_each(CASE jsonb_typeof(target) WHEN 'object' THEN target END) t
            FULL JOIN jsonb_each(patch) p USING (key)
            WHERE p.value IS DISTINCT FROM 'null') WHERE patch IS NOT NULL;
END $$;
SELECT count(*) FILTER (WHERE once = merged(a, b)), count(*) FILTER (WHERE once = patch_apply(once, b))
FROM pair, patch_apply(a, b) once;

SELECT jsonb_array_elements(patch_diff(
    '{"n": 1.0, "tax": "XX", "to": {"a b": 1, "zip": 1}, "lines": [1, {"q": 2}], "tags": [1]}',
    '{"n": 1, "tax": "NO", "to": {"a b": 2, "x": null}, "lines": [1, {"q": 3}], "tags": [1, 2]}'));

-- Hidden values stay hidden on both sides, and the change is still listed.
SELECT jsonb_array_elements(patch_diff(
    '{"to": "ann@example", "auth": {"user": "a"}, "name": "Ann", "memo": "", "pin": 7, "a@b.co": 1}',
    '{"to": "ann@example.com", "auth": {"user": "b"}, "name": "Bea", "memo": "was Ann", "pin": 7}',
    '{"redact": ["$.name"]}'));

-- A diff is empty exactly for equal values, and each path leads to the values that it shows.
SELECT count(*) FILTER (WHERE (patch_diff(a, b) = '[]') = (a = b)),
       count(*) FILTER (WHERE patch_diff(a, a) = '[]')
FROM pair;
SELECT count(*) > 2000,
       bool_and(jsonb_path_query_first(a, path, silent => true) IS NOT DISTINCT FROM change -> 'old'),
       bool_and(jsonb_path_query_first(b, path, silent => true) IS NOT DISTINCT FROM change -> 'new'),
       bool_and(change -> 'old' IS DISTINCT FROM change -> 'new')
FROM pair, jsonb_array_elements(patch_diff(a, b)) change,
     CAST('strict ' || (change ->> 'path') AS jsonpath) path;
