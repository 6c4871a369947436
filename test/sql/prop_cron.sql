\set ECHO none
\i test/prop/setup.sql
\set ECHO all
CREATE FUNCTION runs(cron text, after timestamptz, until timestamptz, zone text = 'UTC')
RETURNS SETOF timestamptz LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        after := cron_next(cron, after, zone);
        EXIT WHEN after > until;
        RETURN NEXT after;
    END LOOP;
END $$;

-- The next two runs after noon on Friday, 1 January 2027.
SELECT cron, to_char(first, 'Dy YYYY-MM-DD HH24:MI:SS'),
       to_char(cron_next(cron, first), 'Dy YYYY-MM-DD HH24:MI:SS')
FROM unnest(ARRAY['* * * * *', '*/20 * * * *', '5/30 * * * *', ' 30  9 ? * MON - Fri ',
                  '0 0 1, 15 * *', '0 0 * * 7', '0 0 * * sat-Sun', '0 23-1 * * *',
                  '0 0 1 September,feb *', '0 0 * * Tues,thursday', '0 0 4 * sun', '0 0 */2 * mon',
                  '0 0 29 2 *', '0 0 31 2 mon', '@Hourly', 'daily', '@weekly', '@monthly',
                  '@annually', '10 seconds', ' 1 Hour 30 MINS', '@every 45s', 'every minute',
                  '00:00:10']) cron,
     cron_next(cron, '2027-01-01 12:00') first;
SELECT cron_next('@daily', 'infinity'), cron_next('@yearly', '294276-06-01'),
       cron_next('* * * * *', '1999-12-31 23:58:59.999999'), cron_next('0 0 29 2 *', '2096-03-01');

SELECT refusal(format('cron_next(%L, now())', cron))
FROM unnest(ARRAY['60 * * * *', '* 24 * * *', '* * 0 * *', '* * * 13 *', '* * * * 8', '* * * ju *',
                  '* * * * jan', '*/0 * * * *', '*/90 * * * *', '* * L * *', '* * * * 1,',
                  '99999999999 * * * *', '0 0 30 feb *', '0 0 31 4,6 *', '', '5', '9:30', '* * * *',
                  '0 0 0 * * *', '@reboot', '10 secnds', '1 month', '0 seconds', '-5 minutes',
                  '10 ms', repeat('1,', 600)]) cron;
SELECT cron_next('0 9 * * weekdays', now());

-- Random fields, against a search through each day.
CREATE FUNCTION any_field(low int, high int, OUT source text, OUT members int[])
LANGUAGE plpgsql AS $$
DECLARE
    a int := any_int(low, high);
    b int := any_int(a, high);
    step int := any_int(1, 5);
BEGIN
    CASE any_int(1, 4)
    WHEN 1 THEN source := '*'; members := ARRAY(SELECT generate_series(low, high));
    WHEN 2 THEN source := '*/' || step; members := ARRAY(SELECT generate_series(low, high, step));
    WHEN 3 THEN source := b || ',' || a; members := ARRAY[a, b];
    ELSE source := format('%s-%s/%s', a, b, step); members := ARRAY(SELECT generate_series(a, b, step));
    END CASE;
END $$;
CREATE FUNCTION agrees() RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    mi record := any_field(0, 59);
    h record := any_field(0, 23);
    d record := any_field(1, 31);
    mo record := any_field(1, 12);
    w record := any_field(0, 6);
    cron text := concat_ws(' ', mi.source, h.source, d.source, mo.source, w.source);
    after timestamptz := '1995-01-01'::timestamptz + random() * interval '40 years';
    day timestamptz;
    run timestamptz;
BEGIN
    FOR n IN 0 .. 15000 LOOP
        day := after::date + n;
        CONTINUE WHEN extract(month FROM day) <> ALL (mo.members)
            OR (extract(day FROM day) = ANY (d.members))::int
               + (extract(dow FROM day) = ANY (w.members))::int
               < CASE WHEN d.source LIKE '*%' OR w.source LIKE '*%' THEN 2 ELSE 1 END;
        SELECT min(slot) INTO run
        FROM unnest(h.members) hours, unnest(mi.members) mins,
             LATERAL (SELECT day + make_interval(hours => hours, mins => mins)) AS s (slot)
        WHERE slot > after;
        IF run IS NOT NULL THEN
            RETURN run = cron_next(cron, after);
        END IF;
    END LOOP;
    RETURN refusal(format('cron_next(%L, now())', cron)) LIKE '22023 schedule never fires%';
END $$;
SELECT count(*) FILTER (WHERE agrees()) FROM generate_series(1, 1000);

-- In New York, 02:30 was skipped on 10 March 2024, and 01:30 came twice on 3 November.
SET timezone = 'America/New_York';
SELECT cron, day, string_agg(to_char(run, 'HH24:MI TZ'), ', ' ORDER BY run)
FROM unnest(ARRAY['30 1 * * *', '0,30 2 * * *', '30 * * * *']) cron,
     unnest('{2024-03-10,2024-11-03}'::date[]) day,
     runs(cron, day, day + time '03:45', 'America/New_York') run
GROUP BY 1, 2 ORDER BY 1, 2;
SET timezone = 'UTC';

-- A daily schedule runs once on each day of a year, when the clock first reaches its time. These
-- zones change at night, at midnight, by half an hour, by two hours, and never.
CREATE TABLE zone AS
SELECT unnest(ARRAY['America/New_York', 'Europe/Berlin', 'Europe/Dublin', 'America/Santiago',
                    'America/Havana', 'Australia/Lord_Howe', 'Antarctica/Troll', 'Pacific/Chatham',
                    'Asia/Kathmandu']) AS zone;
SELECT zone, count(*) / 8 AS runs, count(DISTINCT (at, local::date)) / 8 AS days,
       count(*) FILTER (WHERE local::time <> at) AS after_a_gap,
       bool_and(local::time >= at AND (run - interval '1 s') AT TIME ZONE zone < local::date + at
                AND (run - interval '1 h') AT TIME ZONE zone < local::date + at) AS on_time
FROM zone, unnest('{00:00,00:30,01:00,01:45,02:00,02:15,03:00,23:30}'::time[]) at,
     runs(to_char(at, 'MI HH24 * * *'), '2022-12-31 23:59:59'::timestamp AT TIME ZONE zone,
          '2023-12-31 23:59:59'::timestamp AT TIME ZONE zone, zone) run,
     timezone(zone, run) local
GROUP BY 1 ORDER BY 1;

-- A schedule for every hour keeps its rhythm all year.
SELECT DISTINCT extract(epoch FROM gap)::int
FROM (SELECT run - lag(run) OVER (PARTITION BY zone ORDER BY run)
      FROM zone, runs('*/30 * * * *', '2023-03-01', '2023-11-10', zone) run) AS g (gap)
WHERE gap IS NOT NULL;

-- Asking at any moment, also inside a repeated hour, gives the same runs.
SELECT count(*), count(*) FILTER (WHERE cron_next(cron, moment, 'Europe/Berlin')
    <> (SELECT min(run) FROM runs(cron, day - interval '1 day', day + interval '2 days',
                                  'Europe/Berlin') run WHERE run > moment))
FROM unnest(ARRAY['30 2 * * *', '*/20 1-3 * * *', '0 */2 * * *', '10 * * * *']) cron,
     unnest('{2023-03-26,2023-10-29}'::timestamptz[]) day,
     generate_series(day - interval '1 h', day + interval '3 h', '5 min') moment;

-- Samoa skipped 30 December 2011.
SELECT run AT TIME ZONE 'Pacific/Apia'
FROM runs('0 9 * * *', '2011-12-29', '2011-12-31', 'Pacific/Apia') run;

-- Summer time goes on past the end of the server's table of clock changes.
SELECT cron_next('0 3 */7 4 7', '47964-08-10', 'Europe/Dublin');
