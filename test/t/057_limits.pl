# concurrency and rate hold across runners, the dispatcher and pull consumers.
use v5.36;
use Test::More;
use List::Util qw(max);
use Dlq::HttpRig;

my $rig  = Dlq::HttpRig->new(conf => "max_worker_processes = 16\ndlq.max_workers = 8");
my $node = $rig->node;
my $pay  = $rig->pay;
$node->sql(<<~'SQL');
    CREATE TABLE ran (queue text, step text, began timestamptz, ended timestamptz);
    CREATE FUNCTION work(job dlq.job) RETURNS void LANGUAGE sql AS $$
        INSERT INTO public.ran SELECT job.queue, job.step, began, clock_timestamp()
        FROM clock_timestamp() began, pg_sleep(0.01 + 0 * extract(epoch FROM began)) $$;
    CREATE FUNCTION gated(jsonb) RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(1)';
    CREATE FUNCTION most_at_once(name text) RETURNS bigint LANGUAGE sql AS $$
        SELECT max(running) FROM (
            SELECT sum(change) OVER (ORDER BY at, change) AS running
            FROM ran, LATERAL (VALUES (began, 1), (ended, -1)) e (at, change) WHERE queue = name) s $$;
    CREATE PROCEDURE consume(name text) LANGUAGE plpgsql AS $$
    DECLARE jobs dlq.job[];
    BEGIN
        WHILE EXISTS (SELECT FROM dlq.jobs WHERE queue = name AND state <> 'done') LOOP
            jobs := ARRAY(SELECT j FROM dlq_claim(name, 2, '1h', '0.1s', in_transaction => true) j);
            COMMIT;
            PERFORM work(j), dlq_complete(j.lease) FROM unnest(jobs) j;
            COMMIT;
        END LOOP;
    END $$;
    SQL

sub consume ($queue)
{
    return $node->pgbench("CALL consume('$queue')", '--client=5', '--transactions=1');
}

# The limit is reached, too.
my $gate = $node->session;
$gate->sql('SELECT pg_advisory_lock(1)');
$node->sql(
    q{SELECT dlq_define_queue('gated', handler => 'gated', concurrency => 3, timeout => '1h')});
$rig->enqueue_many('gated', 20);
ok($node->poll_until(q{SELECT count(*) FROM pg_locks WHERE objid = 1 AND NOT granted}, 3),
    'three SQL steps run at once');
$gate->quit;
$rig->wait_for_queue('gated');

my $queue = $rig->queue(policy => { concurrency => 5 });
$pay->rules({ fault => 'stall' });
$rig->enqueue_many($queue, 20);
$rig->wait_for_held(5);
is($rig->count($queue, 'running'), 5, 'five calls are in flight');
$node->sql(qq{SELECT dlq_define_queue('$queue', concurrency => 7)});
$rig->wait_for_held(7);
is($rig->count($queue, 'running'), 7, 'and seven, once the limit is raised');
$pay->rules;
$pay->release;
$rig->wait_for_queue($queue);

$node->sql(<<~'SQL');
    SELECT dlq_define_queue('mixed', concurrency => 3);
    SELECT dlq_define_step('mixed', 'sql', handler => 'work'), dlq_define_step('mixed', 'pull'),
           dlq_define_step('mixed', 'external', handler => 'work', external => true);
    SQL
$rig->enqueue_many('mixed', 60);
consume('mixed');
is($node->sql(q{SELECT count(*), most_at_once('mixed') <= 3 FROM ran WHERE queue = 'mixed'}),
    '180|t', 'steps of all kinds share one limit');

# The dispatcher could hand each permit straight to its own next call.
$queue = $rig->queue(policy => { concurrency => 1 });
$rig->call('dlq_define_step', queue => $queue, step => 'book', handler => 'work');
$pay->rules({ status => 200, delay => 0.02 });
$rig->enqueue_many($queue, 10_000);
$node->poll_until("SELECT count(*) >= 3 FROM ran WHERE queue = '$queue'");
ok($node->sql("SELECT count(*) FROM dlq.jobs WHERE queue = '$queue' AND step = 'pay'") > 0,
    'a later step does not wait for the backlog of an earlier one');
$node->sql("SELECT dlq_pause('$queue')");
$node->poll_until("SELECT count(*) FROM dlq.jobs WHERE queue = '$queue' AND state = 'running'", 0);
$pay->rules;

# A slow machine can only make jobs later, so the nth is checked against the earliest that it may start.
$node->sql(<<~'SQL');
    SELECT dlq_define_queue('sql', handler => 'work', rate => 40), dlq_define_queue('pull', rate => 40);
    SQL
$queue = $rig->queue(policy => { rate => 40 });
my $before = $pay->stats->{requests};
my $start  = $node->sql('SELECT extract(epoch FROM clock_timestamp())');
$rig->enqueue_many($_, 60) for 'sql', 'pull', $queue;
consume('pull');
$rig->wait_for_queue($_) for 'sql', $queue;

my %starts = (HTTP => [map { $_->{at} } $pay->requests($before)]);
$starts{$_} = [
    split /\n/,
    $node->sql("SELECT extract(epoch FROM began) FROM ran WHERE queue = '$_' ORDER BY 1")
  ]
  for qw(sql pull);
for my $kind (sort keys %starts)
{
    my $early = max(map { $start + ($_ - 1) / 40 - $starts{$kind}[$_] } 0 .. 59);
    cmp_ok($early, '<=', 0, "no $kind step starts ahead of its rate");
    note("$kind: 60 jobs at 40 a second took ", $starts{$kind}[-1] - $starts{$kind}[0]);
}

done_testing();
