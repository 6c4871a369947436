\set ECHO none
\i test/prop/setup.sql
\set ECHO all
-- The defaults, in seconds: the least, the middle and the most.
SELECT attempt, array_agg(backoff(15000000, 2, 3600000000, 0.25, attempt, draw) / 1e6::float8
                          ORDER BY draw)
FROM unnest('{1,2,3,8,9,2147483647}'::int[]) attempt, unnest('{0,0.5,1}'::float8[]) draw
GROUP BY 1 ORDER BY 1;

CREATE TABLE trial AS
SELECT (random() * 2 ^ any_int(0, 62))::bigint AS base, 1 + random() * 9 AS factor,
       (random() * 2 ^ any_int(0, 62))::bigint AS cap, random() AS jitter,
       any_int(1, 30) AS attempt, random() AS draw
FROM generate_series(1, 10000);

-- Within bounds; never shorter for a later attempt or a higher draw; within the jitter.
SELECT count(*) FILTER (WHERE delay BETWEEN 0 AND cap),
       count(*) FILTER (WHERE delay <= backoff(base, factor, cap, jitter, attempt + 1, draw)),
       count(*) FILTER (WHERE delay <= backoff(base, factor, cap, jitter, attempt, 1)),
       count(*) FILTER (WHERE abs(delay - plain) <= plain * jitter + 1)
FROM trial, backoff(base, factor, cap, jitter, attempt, draw) delay,
     least(base * factor ^ (attempt - 1), cap) plain;

-- Extremes.
SELECT count(*), count(*) FILTER (WHERE backoff(base, factor, cap, jitter, attempt, draw)
                                        BETWEEN 0 AND cap)
FROM unnest('{0,1,9223372036854775807}'::bigint[]) base,
     unnest('{0,1,1e308,Infinity,NaN}'::float8[]) factor,
     unnest('{0,1,9223372036854775807}'::bigint[]) cap,
     unnest('{0,1,5,NaN}'::float8[]) jitter,
     unnest('{-2147483648,0,1,2147483647}'::int[]) attempt,
     unnest('{0,1}'::float8[]) draw;
