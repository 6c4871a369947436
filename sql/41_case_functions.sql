-- Looking into cases, and deciding them.

CREATE FUNCTION dlq_inspect(job_id uuid)
    RETURNS jsonb
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_inspect IS
    'All that is known about a job, masked: its message, effects, attempts, corrections, replays and audit rows.';

CREATE FUNCTION dlq_reveal(job_id uuid, reason text)
    RETURNS jsonb
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_reveal IS
    'A job''s original payload, unmasked. Recorded in the audit log and the server log.';

CREATE FUNCTION dlq_correct(job_id uuid, reason text, patch jsonb DEFAULT NULL, payload jsonb DEFAULT NULL)
    RETURNS TABLE (version integer, diff jsonb)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION dlq_correct IS
    'Adds a new version of a case''s payload, by JSON merge patch or as a whole. The original stays.';

CREATE FUNCTION dlq_withdraw_correction(job_id uuid, reason text)
    RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_withdraw_correction IS
    'Withdraws the correction in force, so that the version before it applies again.';

CREATE FUNCTION dlq_reissue(job_id uuid, reason text, payload jsonb, key text)
    RETURNS uuid
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_reissue IS
    'Closes a case that has no effects, and enqueues a new job in its place. NULL while a second approver is awaited.';

CREATE FUNCTION dlq_set_effect(job_id uuid, step text, state text, reason text,
        result jsonb DEFAULT NULL)
    RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_set_effect IS
    'Records what a person found at the destination, ''done'' or ''absent'', for an unknown or divergent effect.';

CREATE FUNCTION dlq_hold(job_id uuid, reason text, until timestamptz DEFAULT NULL,
        contact text DEFAULT NULL)
    RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_hold IS
    'Keeps a case out of replays and escalations, until dlq_release or the time given.';

CREATE FUNCTION dlq_release(job_id uuid, reason text)
    RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_release IS
    'Ends a case''s hold.';

CREATE FUNCTION dlq_resolve(job_id uuid, reason text)
    RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_resolve IS
    'Closes a case on a person''s decision, and runs nothing.';

CREATE FUNCTION dlq_mark_fixed(signature text, reason text, version text DEFAULT NULL,
        effective_at timestamptz DEFAULT now())
    RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_mark_fixed IS
    'Records that a cause is fixed. A later failure with its signature counts as a recurrence.';

CREATE FUNCTION dlq_erase(job_id uuid DEFAULT NULL, reason text DEFAULT NULL,
        subject text DEFAULT NULL)
    RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_erase IS
    'Wipes the data of one job, or of all jobs with this subject header, and gives their number.';

CREATE FUNCTION dlq_dry_run(job_id uuid)
    RETURNS TABLE (step text, action text, why text, writes jsonb)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 4;
COMMENT ON FUNCTION dlq_dry_run IS
    'Runs a case''s missing SQL steps and rolls them back. Each step''s action is skip, run, fail or unknown.';

CREATE FUNCTION dlq_reconcile(job_id uuid DEFAULT '00000000-0000-0000-0000-000000000000',
        replay_id bigint DEFAULT 0, signature text DEFAULT '*')
    RETURNS TABLE (job_id uuid, verdict text, evidence jsonb)
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION dlq_reconcile IS
    'Asks the probes about one job, a replay''s jobs, a cause''s open cases or all open cases, and judges each.';
