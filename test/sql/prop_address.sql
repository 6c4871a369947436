\set ECHO none
\i test/prop/setup.sql
\set ECHO all
-- A pure function: nothing here opens a connection.
CREATE FUNCTION allowed(text, networks text = '') RETURNS text
    AS 'dlq_prop', 'prop_address' LANGUAGE c;

SELECT allowed(a), string_agg(a, ' ' ORDER BY n) FROM string_to_table(
    '8.8.8.8 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808:: 2606:4700::1 2001:200::1 '
    '0.0.0.0 255.255.255.255 :: ::1 ::8.8.8.8 fe80::1 fec0::1 fd00::1 ff02::1 100::1 '
    '2001::1 2001:db8::1 3fff::1 64:ff9b:1::1', ' ') WITH ORDINALITY AS t (a, n)
GROUP BY 1 ORDER BY 1;

SELECT networks, allowed('10.1.2.3', networks), allowed('fd00::1', networks)
FROM unnest(ARRAY['10.1.2.3', ' 10.9.9.9/8 ,FD00::/8,', '0.0.0.0/0', '::/0', '::ffff:10.0.0.0/104',
                  '10.1.2.0/31 fd00::2', '10.0.0.0/33', '::/129', '10.0.0.0/', '10/8',
                  '10.0.0.0/-1', '::1, db']) networks;
SELECT allowed('10.0.0.1', repeat('::1,', 255) || '10.0.0.1'),
       allowed('10.0.0.1', repeat('::1,', 256) || '10.0.0.1');

-- Each query below counts disagreements with PostgreSQL's own inet.
CREATE TABLE reserved AS SELECT unnest('{0.0.0.0/8, 10.0.0.0/8, 100.64.0.0/10, 127.0.0.0/8,
    169.254.0.0/16, 172.16.0.0/12, 192.0.0.0/24, 192.0.2.0/24, 192.88.99.0/24, 192.168.0.0/16,
    198.18.0.0/15, 198.51.100.0/24, 203.0.113.0/24, 224.0.0.0/4, 240.0.0.0/4}'::cidr[]) AS net;
CREATE TABLE sample AS
SELECT '0.0.0.0'::inet + n AS a, lpad(to_hex(n), 8, '0') AS hex FROM (
    SELECT floor(random() * 2 ^ 32)::bigint FROM generate_series(1, 5000)
    UNION ALL
    SELECT edge - '0.0.0.0'::inet + step
    FROM reserved, unnest(ARRAY[net, broadcast(net)]) edge, generate_series(-1, 1) step) t (n)
WHERE n BETWEEN 0 AND 2 ^ 32 - 1;

-- An IPv4 address gets the same answer inside each kind of IPv6 address that leads to it.
SELECT count(*) FROM sample, unnest(ARRAY[host(a), '::ffff:' || host(a), '64:ff9b::' || host(a),
                                          format('2002:%s:%s::1', left(hex, 4), right(hex, 4))]) form
WHERE (allowed(form) = 'no') <> EXISTS (SELECT FROM reserved WHERE a <<= net);

-- A listed network allows exactly its own addresses, at every prefix length.
SELECT count(*) FILTER (WHERE (allowed(host(a), net::text) = 'yes') <> (a <<= network(net))),
       count(*) FILTER (WHERE a <<= network(net)) BETWEEN 1000 AND 9000
FROM (SELECT base + floor(2 ^ (random() * width))::bigint AS a,
             set_masklen(base + floor(2 ^ (random() * width))::bigint, any_int(0, bits)) AS net
      FROM (VALUES ('10.0.0.0'::inet, 32, 24), ('fd00::', 128, 62)) v (base, bits, width),
           generate_series(1, 5000)) t;
