\set ECHO none
\i test/prop/setup.sql
\set ECHO all
-- What is hidden by its shape.
SELECT mask_text(line) FROM string_to_table($$no mailbox for Ann.O'Neil+shop@mail.example.co.uk.
GET /users?email=ann%40example.com&page=2
an address with accents: <zoë@exämple.de>
cards 4242424242424242, 4111 1111 1111 1111 12/29, 5555-5555-5555-4444 and 3782 822463 10005
order 8821 4111 1111 1111 1111 123
Authorization: Basic dXNlcjpwYXNz
sent Bearer abc.DEF-123 and got 401
jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln expired
keys sk_live_abc123, whsec_MfKQ9r8G+KYq/rTw== and AKIAABCDEFGHIJKLMNOP.
could not reach postgres://app:p@ss@db/orders
host=db PGPASSWORD=a)b,c user=app
password = 'two words' and apiKey: k1, X-Api-Key => k2
card[cvc]=123&amount=100
Cookie: theme=dark; sid=abc
{"client_secret": "a\"b", "pin":1234, "Api Key": "k", "credentials": {"a": ["}"]}, "amount": 100}
body "{\"password\":\"hunter2\",\"n\":1}"
Failing row contains (1, "{""token"": ""a b"", ""n"": 1}").
Key (tenant, api_token)=(7, a (b)) already exists.
Key (lower(email))=(ann@example.com) already exists.
Failing row contains (7, to ann.smith@exa..., card 4111 1111 11..., 100).
JSON data, line 1: ...nter2", "b": x
-----BEGIN PRIVATE KEY----- MIIEvQ IBADAN -----END PRIVATE KEY----- is bad
-----BEGIN ENCRYPTED PRIVATE KEY----- MIIEvQ$$, E'\n') line;

-- What is left alone. This lists the lines that changed.
SELECT mask_text(line) FROM string_to_table($$job 41111111-1111-1111-8111-111111111111 of 2027-01-02 17:25:31.123456+00
epoch 1798910731123 1798910731123456 20270102172531, ratio 0.4111111111111111
order 4111111111111112 for 100.50, key=order:8821, worker@1.2.3
Key (tax_code)=(XX) is not present in table "tax_codes".
duplicate key value violates unique constraint "users_password_key"
password authentication failed for user "app"
shipping=express author: Ann, secretary: Bob, token_type=mac, 'x'::token::text
the Bearer token is missing from the basic configuration
https://pay.example.com:8443/charges?key=abc$$, E'\n') line
WHERE mask_text(line) <> line;
SELECT count(*) FROM (SELECT format('%s %s %s', any_uuid(), md5(random()::text),
                                    '2027-01-01'::timestamptz + random() * interval '10 years')
                      FROM generate_series(1, 5000)) AS t (line)
WHERE mask_text(line) <> line;
SELECT mask_text(NULL), mask_text(''), mask_json(NULL);

-- Repeats of what the payload or the queue holds.
\set queue '{"redact": ["$.name", "$.home", "$.items[*].note", "$.ill"], "secrets": ["s3 cr/et"]}'
\set payload '{"name": "Ann O''Neil", "pin": 123, "password": "a\\"b", "header": "Bearer xyzzy", "home": {"city": "Oslo", "own": true}, "items": [{"note": "fragile", "n": 2}], "ill": true, "paid": true, "card": 4242424242424242, "ann@example.com": 1, "otp": null}'
SELECT mask_text(line, :'payload', :'queue') FROM string_to_table($$ANN O'NEIL and 'Ann O''Neil' of Oslo
wrong 123 for order 41235 at 12:00:00.123
value "a\"b", then xyzzy
GET /x?a=s3%20cr%2Fet&b=s3+cr%2Fet is fragile
Failing row contains (1, Ann O'N..., t).$$, E'\n') line;
SELECT jsonb_pretty(mask_json(:'payload', :'payload', :'queue'));
SELECT mask_json('{"to": "Ann O''Neil", "code": 123, "n": [1234, "in Oslo"]}', :'payload', :'queue');
SELECT mask_json('"ann@example.com"'), mask_json('4242424242424242'), mask_json('[]');

-- Any valid card number, however it is grouped.
CREATE FUNCTION with_check_digit(digits text) RETURNS text
    RETURN digits || (SELECT (10 - sum(term / 10 + term % 10) % 10) % 10
                      FROM string_to_table(reverse(digits), NULL) WITH ORDINALITY AS d (digit, n),
                           LATERAL (SELECT digit::int * (1 + n % 2)) AS t (term));
SELECT mask_text('paid by ' || regexp_replace(card, '(\d{4})(?=\d)', '\1' || any_of('', ' ', '-', '.'), 'g')),
       mask_json(card::jsonb), count(*)
FROM (SELECT with_check_digit(any_of('400', '512', '222', '601', '352', '37') || any_text('0123456789', 12))
      FROM generate_series(1, 2000)) AS c (card)
GROUP BY 1, 2;

SELECT mask_text(replace('4242 4242 4242 4242', ' ', gap)) FROM unnest(ARRAY[chr(160), chr(8239)]) gap;
SELECT mask_json('[4242.424242424242, 424242424242.4242]');

-- The server's real details, which cut values at 64 bytes, never show a secret's start.
CREATE TABLE strict_row (note text, payload jsonb, CHECK (false));
CREATE FUNCTION row_detail(note text, payload jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    INSERT INTO strict_row VALUES (note, payload);
EXCEPTION WHEN check_violation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END $$;
SELECT count(*) FILTER (WHERE detail ~ '[QZЖ]') > 900 AS shown_before,
       count(*) FILTER (WHERE mask_text(detail, payload, :'queue') ~ '[QZЖ]') AS shown_after
FROM (SELECT 'Q' || any_text('QZЖ "''\,)', any_int(0, 90)) || 'Z', repeat('x', any_int(0, 62))
      FROM generate_series(1, 1000)) AS s (secret, padding),
     jsonb_build_object('a', padding, CASE WHEN length(padding) % 2 = 0 THEN 'name' ELSE 'token' END,
                        secret) payload,
     row_detail(padding || ' ' || secret, payload) detail;

-- Masking comes before the cut, wherever that falls, and the result is whole characters.
SELECT count(*) FILTER (WHERE masked ~ '[Q4]'), max(octet_length(masked)),
       bool_and(convert_from(convert_to(masked, 'UTF8'), 'UTF8') = masked)
FROM generate_series(-30, 5) shift,
     LATERAL (VALUES (repeat('é', 1000) || repeat(' ', 48 + shift)),
                     ('sk_live_' || repeat('x', 4087 + shift) || ' ')) AS p (padding),
     unnest(ARRAY['QQQQ@example.com', '4111 1111 1111 1111', 'Q and Q']) secret,
     mask_text(padding || secret || repeat(' é', 5000), '{"secret": "Q and Q"}') masked;

-- Masking twice changes nothing.
\set pieces '{"password=", "token: ", "\\"pin\\": ", "\\"", "''", " ", ", ", "...", ")", "@", a.co, ann, Oslo, 123, "4111 ", 1111111111111111, 4242424242424242, "Bearer ", sk_live_, "://", "Key (pin)=(", [masked], [, "{", é, "\\\\", -, .}'
SELECT count(*) FILTER (WHERE once <> line) > 2500 AS mostly_masked,
       count(*) FILTER (WHERE mask_text(once, :'payload', :'queue') <> once)
FROM (SELECT (SELECT string_agg(any_of(VARIADIC :'pieces'), '') FROM generate_series(0, i % 20))
      FROM generate_series(1, 5000) i) AS t (line),
     mask_text(line, :'payload', :'queue') once;
SELECT count(*) FILTER (WHERE once <> value) > 500 AS often_masked,
       count(*) FILTER (WHERE mask_json(once, value, :'queue') <> once),
       count(*) FILTER (WHERE once::text ~ '@|4242')
FROM (SELECT any_json(3, '{a,name,home,ill,token,a@b.co}',
                      ARRAY['1', '4242424242424242', '"a 1"', '"to a@b.co"', 'true', 'null'])
      FROM generate_series(1, 2000)) AS t (value),
     mask_json(value, value, :'queue') once;

-- Large and awkward input: a scanner that went back over its text would not finish.
SELECT count(mask_json(to_jsonb(repeat(piece, 200000 / length(piece))), :'payload', :'queue'))
FROM unnest(:'pieces'::text[] || '{%40, a@, a, "1 ", a-, eyJ-, "key (", "...,", "pin=a; "}') piece;
SELECT mask_json(value, value) @? '$[*] ? (@ != "[masked]")'
FROM (SELECT jsonb_agg(format('user%s@example.com', i)) FROM generate_series(1, 50000) i) AS t (value);
SELECT mask_text('it was xyzzy', deep), mask_json(deep)::text ~ 'xyzzy'
FROM CAST(repeat('[', 3000) || '{"pin": "xyzzy"}' || repeat(']', 3000) AS jsonb) deep;
