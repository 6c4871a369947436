-- A view is a security_barrier, and keeps to the caller's rows with
--     WHERE dlq.may_read(queue_id)
-- which costs the same for a row however many queues there are.

CREATE FUNCTION dlq.may_read(queue_id integer) RETURNS boolean
    AS 'MODULE_PATHNAME', 'dlq_may_read' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION dlq.may_read IS
    'Internal: may the caller read this queue or, for NULL or a dropped one, all queues?';

CREATE FUNCTION dlq.why_away(queue_id integer) RETURNS text
    AS 'MODULE_PATHNAME', 'dlq_why_away' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION dlq.why_away IS
    'Internal: why a queue of a copied or promoted database is paused. NULL unless the caller may read it.';

CREATE FUNCTION dlq.mask_json(queue_id integer, payload jsonb, value jsonb) RETURNS jsonb
    AS 'MODULE_PATHNAME', 'dlq_mask_json' LANGUAGE c STABLE PARALLEL RESTRICTED COST 100;
COMMENT ON FUNCTION dlq.mask_json IS
    'Internal: value, with what is sensitive in it or in payload masked. NULL unless the caller may read the queue.';

CREATE FUNCTION dlq.mask_text(queue_id integer, payload jsonb, value text) RETURNS text
    AS 'MODULE_PATHNAME', 'dlq_mask_text' LANGUAGE c STABLE PARALLEL RESTRICTED COST 100;
COMMENT ON FUNCTION dlq.mask_text IS
    'Internal: value, with what is sensitive in it or in payload masked. NULL unless the caller may read the queue.';
