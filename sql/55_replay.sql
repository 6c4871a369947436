-- An omitted selector has a default that no job has, so that a NULL can be refused.
CREATE FUNCTION dlq_replay(
    job_id uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    reason text DEFAULT NULL,
    job_ids uuid[] DEFAULT '{00000000-0000-0000-0000-000000000000}',
    queue text DEFAULT '*',
    signature text DEFAULT '*',
    error_class text DEFAULT '*',
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    max_jobs bigint DEFAULT 9223372036854775807,
    action text DEFAULT 'replay',
    steps text[] DEFAULT '{*}',
    rate float8 DEFAULT NULL,
    canary bigint DEFAULT 3,
    max_error_rate float8 DEFAULT 0.05
) RETURNS TABLE (
    replay_id bigint, state text, jobs bigint, to_replay bigint, to_compensate bigint,
    to_close bigint, to_investigate bigint, will_run text[], will_skip text[], next text
) AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION dlq_replay IS
    'With no reason, previews a replay. With one, plans it, one row for each queue; a single job_id starts at once. next is the statement to type next.';

CREATE FUNCTION dlq_approve(
    replay_id bigint,
    jobs bigint,
    accept text[] DEFAULT NULL,
    start_at timestamptz DEFAULT now() + interval '2 min',
    emergency text DEFAULT NULL
) RETURNS TABLE (replay_id bigint, state text, start_at timestamptz, next text)
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION dlq_approve IS
    'Starts a planned replay. Repeat its number of jobs, and accept each external step that is not idempotent.';

CREATE FUNCTION dlq_stop_replay(replay_id bigint, reason text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_stop_replay IS
    'Stops a replay or discards a plan. Jobs under way finish; the rest stay in quarantine.';

CREATE FUNCTION dlq_review(replay_id bigint, note text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_review IS 'Signs off a replay that was approved as an emergency.';
