# Ordering keys with real workers: each key's jobs run one at a time, in the order of their enqueues.
# DLQ_ORDER_ROUNDS sets how many transactions each of the 16 producers runs.
use v5.36;
use Test::More;
use JSON::PP qw(decode_json);
use Dlq::HttpRig;
use Dlq::Util qw(wait_until);

my $ROUNDS = $ENV{DLQ_ORDER_ROUNDS} // 60;
my $rig    = Dlq::HttpRig->new(
    conf => "max_worker_processes = 16\ndlq.max_workers = 9\nmax_prepared_transactions = 2");
my $node = $rig->node;

# Sequences ignore rollbacks and snapshots, so "tick" gives the true order of events.
$node->sql(<<~'SQL');
    CREATE SEQUENCE tick;
    CREATE TABLE sent (job_id uuid, queue text, key text, before bigint, after bigint);
    CREATE TABLE ran (job_id uuid, step text, tick bigint DEFAULT nextval('tick'));
    CREATE TABLE broken (key text);
    CREATE FUNCTION work(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        IF job.ordering_key IN (TABLE public.broken) THEN RAISE 'broken'; END IF;
        IF job.attempt = 1 AND hashtext(job.effect_key) % 10 = 0 THEN RAISE lock_not_available; END IF;
        INSERT INTO public.ran VALUES (job.job_id, job.step);
    END $$;
    CREATE FUNCTION put(queue text, key text) RETURNS uuid LANGUAGE sql AS $$
        INSERT INTO sent (queue, key, before, job_id, after)
        SELECT queue, key, before, job_id, nextval('tick')
        FROM nextval('tick') before,
             dlq_enqueue(queue, jsonb_build_object('key', key, 'n', before), ordering_key => key) job_id
        RETURNING job_id $$;
    CREATE FUNCTION pull(queue text) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE job dlq.job;
    BEGIN
        FOR job IN SELECT * FROM dlq_claim(queue, 10, '1h', in_transaction => true) LOOP
            BEGIN
                PERFORM work(job), dlq_complete(job.lease);
            EXCEPTION WHEN lock_not_available THEN PERFORM dlq_fail(job.lease, 'contention', 'busy');
            END;
        END LOOP;
    END $$;
    CREATE VIEW spans AS
        SELECT s.*, min(tick) AS first, max(tick) AS last, count(tick) AS steps
        FROM sent s LEFT JOIN ran USING (job_id) GROUP BY 1, 2, 3, 4, 5;
    -- Jobs that began before the last had ended, or after one that was surely enqueued later.
    CREATE VIEW faults AS
        SELECT count(*) FILTER (WHERE first < earlier_last) AS overlapping,
               count(*) FILTER (WHERE after < earlier_before) AS misordered
        FROM (SELECT *, max(last) OVER earlier AS earlier_last, max(before) OVER earlier AS earlier_before
              FROM spans WHERE steps > 0
              WINDOW earlier AS (PARTITION BY queue, key ORDER BY first
                                 ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) s;
    SELECT dlq_define_queue(queue, backoff => '1ms') FROM unnest('{sql, mixed, http}'::text[]) queue;
    SELECT dlq_define_step('sql', 'one', handler => 'work'), dlq_define_step('sql', 'two', handler => 'work');
    SELECT dlq_define_step('mixed', 'one', handler => 'work', external => true, idempotent => true),
           dlq_define_step('mixed', 'two');
    SQL
my $leftovers = 'SELECT (SELECT count(*) FROM dlq.outbox), (SELECT count(*) FROM dlq.lane), '
  . '(SELECT count(*) FROM dlq.bell)';

sub states_of ($key)
{
    return "SELECT string_agg(j.state, ' ' ORDER BY s.before) FROM sent s JOIN dlq.jobs j "
      . "USING (job_id) WHERE s.key = '$key'";
}

my $session = $node->session;
for my $case (
    [commit   => 'SELECT',                    'COMMIT',                  'done done'],
    [rollback => 'SELECT',                    'ROLLBACK',                'done'],
    [prepared => q{PREPARE TRANSACTION 'it'}, q{COMMIT PREPARED 'it'},   'done done'],
    [dropped  => q{PREPARE TRANSACTION 'it'}, q{ROLLBACK PREPARED 'it'}, 'done'],
  )
{
    my ($key, $middle, $end, $states) = @{$case};
    $session->sql("BEGIN; SELECT put('sql', '$key'); $middle");
    $node->sql("SELECT put('sql', '$key'), put('sql', 'beside $key')");
    $node->poll_until(states_of("beside $key"), 'done');
    is($node->sql(states_of($key)), 'blocked', "$key: a job waits for an earlier, open enqueue");
    $session->sql($end);
    ok($node->poll_until(states_of($key), $states), "$key: and runs once that has ended");
}

$session->sql(q{BEGIN; SELECT put('sql', 'crash')});
$node->sql(q{SELECT put('sql', 'crash')});
$node->kill9->start;
ok($node->poll_until(states_of('crash'), 'done'), 'or has been lost in a crash');

# An old snapshot keeps the entries of jobs that are gone, and a mass cancel keeps its own.
my $reads = q{SELECT pg_stat_get_xact_tuples_returned('dlq.lane_pkey'::regclass)};
$node->sql(q{SELECT dlq_define_queue('hot')});
$session = $node->session;
$session->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $worker = $node->session;
my $cancel = q{SELECT count(dlq_cancel(dlq_enqueue('hot', '{}', ordering_key => 'k')))};

sub entries_read_by ($sql)
{
    my $before = $worker->sql("BEGIN; $reads");
    $worker->sql($sql);
    return $worker->sql("$reads; COMMIT") - $before;
}
$worker->sql(
    q{SELECT count(dlq_enqueue('hot', '{}', ordering_key => 'k')) FROM generate_series(1, 1000)});
cmp_ok(entries_read_by(q{SELECT count(dlq_cancel(job_id)) FROM dlq.jobs WHERE queue = 'hot'}),
    '<', 5000, 'cancelling a line reads each entry a few times');
$worker->sql($cancel);
cmp_ok(entries_read_by($cancel), '<', 10, 'and an enqueue does not read them all again');
$_->quit for $session, $worker;

# Producers take keys in any order, roll back in whole or in part, cancel, and pull.
$node->sql(q{INSERT INTO broken VALUES ('1'), ('2')});
$node->pgbench(<<~'SCRIPT', '--client=16', "--transactions=$ROUNDS");
    \set a random(1, 12)
    \set b random(3, 12)
    \set fate random(1, 10)
    \if :client_id % 2 = 0
    BEGIN;
    \else
    BEGIN ISOLATION LEVEL REPEATABLE READ;
    \endif
    SELECT put('sql', :a::text), put('mixed', :b::text);
    SAVEPOINT part;
    SELECT put('sql', :b::text) AS job \gset
    \if :fate = 1
    ROLLBACK TO part;
    \endif
    \if :fate = 2 or :fate = 3
    ROLLBACK;
    \else
    COMMIT;
    \endif
    \if :fate = 4
    SELECT dlq_cancel(':job');
    \endif
    SELECT pull('mixed');
    SCRIPT
my $puller = $node->session;
wait_until(
    'all other keys to drain',
    sub {
        $puller->sql(<<~'SQL') =~ /t\z/ });
    SELECT pull('mixed');
    SELECT dlq_resolve(job_id, 'half done') FROM dlq.dead_letters WHERE error_code = 'cancelled';
    SELECT NOT EXISTS (SELECT FROM dlq.outbox WHERE ordering_key NOT IN ('1', '2'))
    SQL
$node->poll_until('SELECT count(*) FROM dlq.dead_letters', 2);
is($node->sql(q{SELECT count(*) > 0, sum(steps) FROM spans WHERE key IN ('1', '2')}),
    't|0', 'a case holds up its own key, and no other');

$node->sql(<<~'SQL');
    DELETE FROM broken;
    SELECT dlq_approve(replay_id, jobs, start_at => now()) FROM dlq_replay(queue => 'sql', reason => 'fixed');
    SQL
ok($node->poll_until($leftovers, '0|0|0'), 'after a bulk replay, nothing is stranded');
is($node->sql('TABLE faults'), '0|0', 'no job overlapped or overtook another of its key');
is($node->sql(<<~'SQL'),       0,     'and each step ran once');
    SELECT count(*) FROM spans LEFT JOIN dlq.jobs j USING (job_id)
    WHERE steps <> 2 AND NOT EXISTS (
        SELECT FROM dlq.completed c WHERE c.job_id = spans.job_id AND cancelled AND steps = 0)
      AND NOT EXISTS (SELECT FROM dlq.cases c WHERE c.job_id = spans.job_id AND error_code = 'cancelled')
    SQL
note($node->sql(q{SELECT count(*) || ' jobs' FROM sent}));

# HTTP: the service sees each key in order, through refusals, a stalled call and a replay.
my $pay = $rig->pay;
$rig->call(
    'dlq_define_step',
    queue     => 'http',
    step      => 'pay',
    url       => $pay->url('/charges'),
    trust_ack => 't'
);
$node->sql(q{SELECT dlq_define_queue('http', max_attempts => 50)});
$pay->rules(
    { containing => 'stalled', fault  => 'timeout', times => 1 },
    { containing => 'refused', status => 403 },
    { rate       => 0.2,       fault  => 'throttle', headers => { 'Retry-After' => 0 } }
);
$node->sql(<<~'SQL');
    SELECT put('http', key) FROM generate_series(1, 10), unnest('{stalled, refused, a, b, c}'::text[]) key
    SQL
$node->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE queue = 'http' AND state = 'done'}, 30);
$node->poll_until(q{SELECT count(*) FROM dlq.dead_letters WHERE queue = 'http'},            1);
is(scalar(grep { $_->{body} =~ /stalled|refused/ } $pay->requests),
    2, 'nothing is sent behind a call in flight, or behind a case');
$pay->rules;
$pay->release;
$node->sql(q{SELECT dlq_replay(job_id, 'allowed') FROM dlq.dead_letters WHERE error_code = '403'});
$node->poll_until($leftovers, '0|0|0');
my %seen;
push @{ $seen{ $_->{key} } }, $_->{n} for map { decode_json($_->{body}) } $pay->requests;
is_deeply($seen{$_}, [sort { $a <=> $b } @{ $seen{$_} }], "key $_ arrived in order")
  for sort keys %seen;
is(scalar(@{ [$pay->ledger] }), 50, 'each job once');

# Shuffled versions: a job runs exactly if none before it in its key is newer.
$node->sql(<<~'SQL');
    CREATE TABLE versions AS
    SELECT queue, n, n % 3 AS key, version,
           dlq_enqueue(queue, '{}', ordering_key => 'v' || n % 3, version => version) AS job_id
    FROM generate_series(1, 90) n, unnest('{sql, mixed, http}'::text[]) queue,
         LATERAL (SELECT n + abs(hashint4(n)) % 12) v (version)
    SQL
wait_until('the versions to drain',
    sub { $puller->sql("SELECT pull('mixed'); $leftovers") =~ /0[|]0[|]0\z/ });
is($node->sql(<<~'SQL'), 't|0', 'an older version is superseded, for each kind of step');
    SELECT bool_or(stale), count(*) FILTER (WHERE stale <> (error_code IS NOT DISTINCT FROM 'superseded'))
    FROM (SELECT job_id, version < max(version) OVER (PARTITION BY queue, key ORDER BY n) AS stale
          FROM versions) v
    LEFT JOIN dlq.dead_letters USING (job_id)
    SQL

# The effect of a lease that ran out is unknown, so its key waits until the consumer reports.
$node->sql(q{SELECT dlq_define_queue('late'); SELECT put('late', 'late'), put('late', 'late')});
my $lease = $node->sql(q{SELECT lease FROM dlq_claim('late', 10, '10ms')});
ok($node->poll_until(states_of('late'), 'quarantined blocked'), 'a lost lease holds up its key');
$node->sql(q{SELECT dlq_complete(:'lease')}, vars => { lease => $lease });
is($node->sql(q{SELECT count(*) FROM dlq_claim('late', 10, wait => '30s')}),
    1, 'and a late success frees it');

done_testing();
