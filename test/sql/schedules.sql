\set SHOW_CONTEXT never
\pset format unaligned
SET timezone = 'UTC';
SELECT FROM dlq_define_queue('reports');
SELECT FROM dlq_define_queue('mail');

-- The next run is the first slot after now, in the schedule's zone.
SELECT next BETWEEN now() AND now() + '1 day 1 min' AS within_a_day,
       (next AT TIME ZONE 'Asia/Kolkata')::time AS local_time
FROM dlq_schedule('daily', '30 9 * * *', 'reports', '{"to": "ann@example.com"}', ' asia/kolkata ') next;
SELECT to_char(dlq_schedule('yearly', '@yearly', 'reports'), 'MM-DD HH24:MI') AS new_year;
SELECT extract(second FROM dlq_schedule('often', '10 seconds', 'mail', timezone => 'est5edt')) % 10 = 0 AS on_a_multiple;
SELECT name, cron, queue, payload, timezone, last_run_at FROM dlq.schedules ORDER BY name;

-- Saying the same again keeps a run that is due, in any spelling of the name. A new time does not.
UPDATE dlq.schedule SET next_run_at = '2020-01-01' WHERE name = 'yearly';
SELECT dlq_schedule(' Yearly', '@yearly', 'reports', '{"new": true}') = '2020-01-01' AS kept;
SELECT dlq_schedule('yearly', '@monthly', 'reports') > now() AS moved;
SELECT count(*) FROM dlq.schedules;

-- Bad input.
SELECT dlq_schedule('bad', '0 25 * * *', 'mail');
SELECT dlq_schedule('bad', '@daily', 'nowhere');
SELECT dlq_schedule('bad', '@daily', 'mail', timezone => 'Mars/Olympus');
SELECT dlq_schedule('bad', '@daily', 'mail', timezone => 'UTC+2');
SELECT dlq_schedule('bad', '@daily', 'mail', timezone => 'Etc/GMT+99');
SELECT dlq_schedule('bad', '@daily', 'mail', timezone => 'new york');
SELECT dlq_schedule('bad', '09:30:00', 'mail');
SELECT dlq_schedule('bad', U&'0\00A09 * * *', 'mail');
SELECT dlq_schedule('bad', '@daily', 'mail', NULL);
SELECT dlq_schedule('bad', '@daily', 'mail', to_jsonb(repeat('x', 17000000)));
SELECT dlq_schedule(' ', '@daily', 'mail');
SELECT dlq_schedule(repeat('n', 129), '@daily', 'mail');
SELECT dlq_unschedule(NULL);

-- Power over one queue gives none over another's schedules.
CREATE ROLE regress_mailer;
SELECT FROM dlq_grant('regress_mailer', '{define, read}', 'mail');
SET ROLE regress_mailer;
SELECT name FROM dlq.schedules;
SELECT dlq_schedule('mine', '@daily', 'reports');
SELECT dlq_schedule('daily', '@daily', 'mail');
SELECT dlq_unschedule('daily');
SELECT dlq_schedule('often', '1 minute', 'mail') IS NOT NULL AS changed;
RESET ROLE;

-- A schedule goes on request, or with its queue.
SELECT dlq_unschedule('OFTEN') AS first, dlq_unschedule('often') AS again;
SELECT FROM dlq_drop_queue('reports');
SELECT count(*) FROM dlq.schedule;

SELECT action, queue, count(*) FROM dlq.audit_log WHERE action LIKE '%schedule' GROUP BY 1, 2 ORDER BY 1, 2;
