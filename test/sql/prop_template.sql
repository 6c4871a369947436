\set ECHO none
\i test/prop/setup.sql
\set ECHO all
CREATE FUNCTION render(place text, text, jsonb) RETURNS text AS 'dlq_prop', 'prop_render' LANGUAGE c;
CREATE FUNCTION render(jsonb, jsonb) RETURNS jsonb AS 'dlq_prop', 'prop_render_json' LANGUAGE c;
CREATE FUNCTION form(jsonb) RETURNS text AS 'dlq_prop', 'prop_form' LANGUAGE c;
CREATE FUNCTION unescape(text) RETURNS text RETURN (
    SELECT coalesce(convert_from(string_agg(CASE WHEN m[1] LIKE '\%%' THEN decode(right(m[1], 2), 'hex')
                                                 ELSE m[1]::bytea END, '' ORDER BY n), 'UTF8'), '')
    FROM regexp_matches($1, '%..|.', 'g') WITH ORDINALITY AS t (m, n));

\set values '{"a": "x/y é", "n": 1.50, "l": [1, 2], "z": null, "}": "brace", "my-step": {"l": [7]}, "a.b": {"c": 8}}'
SELECT template, render('url', template, :'values') FROM string_to_table($$/{$.a}?{$.a}
/{ $.n }/{$.l[last]}/{$."}"}/{$.l.**{1} ? (@ > 1)}
/{results.my-step.l[0]}/{Results."a.b".c}
/{secret.k}?{SECRET.k}
/a b/é%20{{x}}?l={$.l}&e={effect_key}$$, E'\n') template;
SELECT template, refusal(format('render(%L, %L, %L)', 'text', template, :'values'))
FROM unnest(ARRAY['{$.b}', '{$.z}', '{key}', '{$.l[*]}', '{results.none.id}']) template;
SELECT template, refusal(format('render(%L, %L, NULL)', 'text', template))
FROM unnest(ARRAY['{}', '{id}', '{secret.}', '{key', 'a}', '{{$.a}}', '{{{key}}}', '{{id}}']) template;
SELECT render('{"{$.a}": ["{$.n}", "{$.l}", "{$.z}", " {$.n}", "{{}}", true]}', :'values');
SELECT form('{"a": {"b c": [1, null, {"d": "&="}]}, "e": {}, "f": false}');

-- Each query below counts the cases that break a rule.
CREATE TABLE hostile AS
SELECT v, jsonb_build_object('v', v) AS payload
FROM (SELECT coalesce(any_text(E'a../\\?#&=%+ {}$"\r\n\té', any_int(0, 5)), '') AS v
      FROM generate_series(1, 3000)) t;

-- In a query or a form, a value comes back as it was, and adds no field.
SELECT count(*) FROM hostile, render('url', '/?{$.v}', payload) url
WHERE url !~ '^/\?[A-Za-z0-9._~%-]*$' OR unescape(substr(url, 3)) <> v
   OR form(payload) <> 'v=' || substr(url, 3);

-- In a path, it is refused exactly if it is blank or has a dot segment, and is else one segment.
SELECT count(*) FROM hostile
WHERE CASE WHEN v ~ '^[/\\]*$|(^|[/\\])\.\.?($|[/\\])'
           THEN refusal(format('render(%L, %L, %L)', 'url', '/{$.v}', payload)) !~ '^22023'
           ELSE render('url', '/{$.v}', payload) <> '/' || substr(form(payload), 3) END;

-- In a header, it is refused exactly if it has a line break.
SELECT count(*) FROM hostile
WHERE CASE WHEN v ~ '[\r\n]'
           THEN refusal(format('render(%L, %L, %L)', 'header', '{$.v}', payload)) !~ '^22023'
           ELSE render('header', '{$.v}', payload) <> v END;

-- In a body, it stays one string; and doubling its braces makes any text a template for itself.
SELECT count(*) FROM hostile
WHERE render('["<{$.v}>"]', payload) <> jsonb_build_array('<' || v || '>')
   OR render('text', regexp_replace(v, '[{}]', '\&\&', 'g'), '{}') <> v;

-- A lone placeholder gives any value unchanged, and a body with none is left alone.
SELECT count(*) FROM (SELECT any_json(3) AS j FROM generate_series(1, 2000)) t
WHERE render('"{$}"', j) <> j OR render('{"a": ["{$}"]}', j) -> 'a' -> 0 <> j OR render(j, '{}') <> j;

-- A form has one field for each scalar.
SELECT count(*) FROM (SELECT jsonb_build_object('a', any_json(3)) AS j FROM generate_series(1, 2000)) t
WHERE cardinality(string_to_array(form(j), '&')) <> jsonb_array_length(
    jsonb_path_query_array(j, 'strict $.** ? (@.type() != "object" && @.type() != "array")'));

-- Any text is taken or refused as a template. If taken, only a value can fail it later.
CREATE TABLE junk AS
SELECT template, refusal(format('render(%L, %L, NULL)', 'url', template)) AS verdict
FROM (SELECT (SELECT string_agg(any_of('{', '{', '}', '}', '{$.a}', '$', '.a', '"', '\', 'key', ' ',
                                       'results.', 'secret.', '[', '/'), '')
              FROM generate_series(0, n % 6)) AS template FROM generate_series(1, 4000) n) t;
SELECT left(verdict, 5), count(*) > 500 FROM junk GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM junk
WHERE verdict = 'accepted' AND refusal(format('render(%L, %L, %L)', 'url', template, :'values'))
      !~ '^accepted|has no value';
