\echo Use "CREATE EXTENSION dlq" or "ALTER EXTENSION dlq UPDATE" to load this file. \quit

-- Refuses, with the commands to run, unless the library is preloaded.
LOAD 'MODULE_PATHNAME';

-- A library can work with older tables than its own, but not with newer ones.
DO $$
DECLARE
    loaded text := pg_catalog.current_setting('dlq.library_version');
    wanted text := (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'dlq');
BEGIN
    IF loaded <> wanted THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this script is for dlq %s, but the server has loaded dlq %s', wanted, loaded),
            HINT = 'Restart the server, so that it loads the installed library, and try again.';
    END IF;
END $$;

