CREATE FUNCTION dlq_claim(queue text, max_jobs bigint DEFAULT 1, lease interval DEFAULT NULL,
                          wait interval DEFAULT '0', step text DEFAULT NULL,
                          worker text DEFAULT NULL, complete text[] DEFAULT NULL,
                          in_transaction boolean DEFAULT false)
    RETURNS SETOF dlq.job AS 'MODULE_PATHNAME' LANGUAGE c ROWS 10;
COMMENT ON FUNCTION dlq_claim IS
    'Leases due jobs of the queue''s pull steps, after completing the leases in complete. Call it in autocommit mode.';

CREATE FUNCTION dlq_complete(lease text, result jsonb DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_complete IS
    'Records the step as done, together with this transaction''s writes. Raises DQ410 if the job was taken over.';

CREATE FUNCTION dlq_complete_batch(leases text[])
    RETURNS bigint AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_complete_batch IS
    'Completes many leases and returns how many. A lost one gets a warning, and the others still count.';

CREATE FUNCTION dlq_fail(lease text, error_class text, message text, code text DEFAULT NULL,
                         detail text DEFAULT NULL, retry_after interval DEFAULT NULL,
                         effect text DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_fail IS
    'Records a failed attempt. effect is ''absent'' or ''unknown''; by default the class decides.';

CREATE FUNCTION dlq_extend(lease text, duration interval)
    RETURNS timestamptz AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_extend IS 'Makes the lease last that long from now, and returns its new end.';

CREATE FUNCTION dlq_unclaim(lease text) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_unclaim IS 'Gives back a job whose work has not started. No attempt is spent.';
