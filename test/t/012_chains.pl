# Calls that a runner chains, from step to step and from job to job of an ordering key, keep every
# promise when one of them fails.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $JOBS = 3000;
my $node = Dlq::Cluster->new('main', conf => 'dlq.max_workers = 1')->start;
$node->sql(<<~'SQL');
    CREATE TABLE call (seq bigint GENERATED ALWAYS AS IDENTITY, n int, step text, results jsonb,
                       xact xid8 DEFAULT pg_current_xact_id());
    CREATE FUNCTION note(job dlq.job) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO call (n, step, results) VALUES ((job.payload -> 'n')::int, job.step, job.results);
        IF job.payload ->> 'fail' = job.step THEN RAISE foreign_key_violation; END IF;
        IF job.payload ->> 'slow' = job.step THEN PERFORM pg_sleep(0.15); END IF;
        IF job.payload ->> 'cancel' = job.step THEN
            PERFORM dlq_cancel(job_id) FROM dlq.outbox WHERE (payload -> 'n')::int = (job.payload -> 'n')::int + 1;
        END IF;
        RETURN job.payload -> 'n';
    END $$;
    SELECT dlq_define_queue('q');
    SELECT dlq_define_step('q', step, handler => 'note') FROM unnest('{a,b,c}'::text[]) step;
    SQL

# $extra and $key are expressions in n.
sub run_all ($extra, $key = 'NULL')
{
    $node->sql(<<~"SQL");
        TRUNCATE call;
        SELECT count(dlq_resolve(job_id, 'next test')) FROM dlq.dead_letters;
        SELECT count(dlq_enqueue('q', jsonb_build_object('n', n, $extra), ordering_key => $key))
        FROM generate_series(1, $JOBS) n;
        SQL
    $node->poll_until('SELECT NOT EXISTS (SELECT FROM dlq.outbox WHERE due_at IS NOT NULL)');
    return;
}

my $PATHS = <<~'SQL';
    SELECT string_agg(path || ' ' || jobs, ', ' ORDER BY path)
    FROM (SELECT path, count(*) AS jobs
          FROM (SELECT string_agg(step, '' ORDER BY seq) AS path FROM call GROUP BY n) j GROUP BY 1) p
    SQL

run_all(q{'fail', CASE n % 500 WHEN 0 THEN 'c' END, 'slow', CASE n WHEN 1700 THEN 'b' END});
is($node->sql($PATHS), 'ab 6, abc 2994', 'each step wrote once, in order');
ok(
    $node->sql('SELECT count(DISTINCT xact) = 1 FROM call GROUP BY n ORDER BY 1 DESC LIMIT 1') eq
      't',
    'some jobs ran all their steps in one transaction'
);
is(
    $node->sql(
        q{SELECT bool_and(results = jsonb_build_object('a', n, 'b', n)) FROM call WHERE step = 'c'}
    ),
    't',
    'results reach later steps'
);
is($node->sql('SELECT step, attempt, count(*) FROM dlq.attempts GROUP BY 1, 2'),
    'c|1|6', 'only the failing step is charged, and once');

my $CANCEL = q{'cancel', CASE n % 1000 WHEN 700 THEN 'b' END};
my $TOASTED =
  q{'pad', (SELECT string_agg(md5(i::text), '') FROM generate_series(n, n + 200) i WHERE n % 7 = 0)};
run_all($CANCEL);
is($node->sql($PATHS), 'abc 2997', 'a handler cancels a job of its own batch');
run_all("$CANCEL, $TOASTED", q{'one'});
is($node->sql($PATHS), 'abc 2997', 'and the next of its ordering key, among toasted jobs');

run_all(q{'fail', CASE n WHEN 1500 THEN 'b' END}, '(n % 3)::text');
is($node->sql($PATHS), 'a 1, abc 2499', 'a failure in the middle of a key stops that key there');
is($node->sql(q{SELECT count(*) FROM dlq.jobs WHERE state = 'blocked'}), 500, 'the rest wait');
is($node->sql(<<~'SQL'), 0, 'the jobs of a key ran in order');
    SELECT count(*) FILTER (WHERE n < before)
    FROM (SELECT n, lag(n) OVER (PARTITION BY n % 3 ORDER BY seq) AS before FROM call) c
    SQL

done_testing();
