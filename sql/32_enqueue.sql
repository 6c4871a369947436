CREATE FUNCTION dlq_enqueue(queue text, payload jsonb, key text DEFAULT NULL,
                            headers jsonb DEFAULT NULL, run_at timestamptz DEFAULT NULL,
                            priority integer DEFAULT 0, ordering_key text DEFAULT NULL,
                            version bigint DEFAULT NULL)
    RETURNS uuid AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_enqueue IS
    'Adds a job in this transaction and returns its id. A known key with an equal payload returns the first job''s id; with another payload it raises DQ409.';

CREATE FUNCTION dlq_enqueue_batch(queue text, payloads jsonb, keys text[] DEFAULT NULL)
    RETURNS SETOF uuid AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_enqueue_batch IS
    'Adds a job for each element of a JSON array, and returns their ids in the same order.';

CREATE FUNCTION dlq_cancel(job_id uuid, reason text DEFAULT NULL)
    RETURNS boolean AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_cancel IS
    'Cancels a waiting job; false if it is not waiting. One that has had effects goes to quarantine.';

CREATE FUNCTION dlq_once(scope text, key text, params jsonb DEFAULT NULL,
                         keep interval DEFAULT '30 days')
    RETURNS boolean AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_once IS
    'True for the one transaction that may make the write for this key. The same key with other params raises DQ409.';

CREATE FUNCTION dlq_once_set_result(scope text, key text, result jsonb)
    RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_once_set_result IS 'Stores the answer to give when the key comes again.';

CREATE FUNCTION dlq_once_result(scope text, key text)
    RETURNS jsonb AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_once_result IS 'The answer stored for the key, or NULL.';

CREATE FUNCTION dlq_raise(error_class text, message text, code text DEFAULT NULL,
                          retry_after interval DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_raise IS 'In a handler: fails the attempt with this class (SQLSTATE DQ001).';

CREATE FUNCTION dlq_run(queue text DEFAULT NULL, stubs jsonb DEFAULT NULL)
    RETURNS bigint AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_run IS
    'For tests: works jobs in this transaction, skipping delays and pauses, and returns how many. stubs gives the outcomes of external steps, by step name.';
