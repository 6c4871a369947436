-- Payloads of about :bytes bytes: an order with that many bytes of line items.
CREATE TABLE lines AS
SELECT coalesce(jsonb_agg(jsonb_build_object('sku', left(md5(n::text), 12), 'quantity', n % 7,
    'title', 'article ' || left(md5(n || 'title'), 6), 'price', n * 37 % 10000)), '[]') AS lines
FROM generate_series(1, :bytes / 85) n;

CREATE OR REPLACE FUNCTION payload(n bigint) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('n', n, 'lines', (SELECT lines || '[]' FROM lines));
