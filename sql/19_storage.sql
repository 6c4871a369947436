-- How the tables are stored. Autovacuum's default waits until a fifth of a table is dead, and
-- then works slowly.

-- Every row here dies soon. Vacuum early and at full speed, so that the space is used again.
-- Truncating would take a lock that holds up enqueues, and the pages would be needed again anyway.
ALTER TABLE dlq.outbox SET (
    autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off,
    toast.autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_cost_delay = 0,
    toast.vacuum_truncate = off);
ALTER TABLE dlq.lane SET (
    autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
ALTER TABLE dlq.bell SET (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);

-- Large, and retention removes about a ninth at a time: one vacuum should follow each pass.
ALTER TABLE dlq.completed SET (
    autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000,
    toast.autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_cost_limit = 2000);
ALTER TABLE dlq.key SET (
    autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_limit = 2000);
ALTER TABLE dlq.attempt SET (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE dlq.quarantine SET (
    autovacuum_vacuum_scale_factor = 0.05, autovacuum_analyze_scale_factor = 0.02);

-- Updated in place again and again. Spare room keeps each new version on its page.
ALTER TABLE dlq.lane_version SET (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.05);

-- pglz would take most of the time of a job with a large payload. lz4 is a build option.
DO $$
BEGIN
    IF (SELECT 'lz4' = ANY (enumvals) FROM pg_catalog.pg_settings
        WHERE name = 'default_toast_compression') THEN
        ALTER TABLE dlq.outbox ALTER payload SET COMPRESSION lz4, ALTER progress SET COMPRESSION lz4;
        ALTER TABLE dlq.completed ALTER payload SET COMPRESSION lz4, ALTER progress SET COMPRESSION lz4;
        ALTER TABLE dlq.quarantine ALTER payload SET COMPRESSION lz4, ALTER progress SET COMPRESSION lz4;
    END IF;
END $$;
