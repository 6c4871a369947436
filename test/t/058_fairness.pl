# Queues, owners and databases share the workers that max_worker_processes = 8 leaves.
# DLQ_DATABASES sets how many databases compete.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node  = Dlq::Cluster->new('main', conf => "max_worker_processes = 8\nfsync = off")->start;
my $setup = <<~'SQL';
    CREATE FUNCTION quick(jsonb) RETURNS void LANGUAGE sql AS '';
    CREATE FUNCTION nap(jsonb) RETURNS void LANGUAGE sql AS 'SELECT pg_sleep(0.05)';
    CREATE FUNCTION stall(gate jsonb) RETURNS void LANGUAGE sql
        AS 'SELECT pg_advisory_xact_lock_shared(gate::bigint)';
    CREATE FUNCTION feed(queue text, jobs int, gate int DEFAULT 0) RETURNS bigint LANGUAGE sql AS $$
        SELECT count(*) FROM dlq_enqueue_batch(queue, to_jsonb(array_fill(gate, ARRAY[jobs]))) $$;
    SQL
$node->sql($setup . <<~'SQL');
    CREATE ROLE other LOGIN;
    SELECT dlq_define_queue('slow', handler => 'stall', timeout => '1h'),
           dlq_define_queue('slower', handler => 'stall', timeout => '1h'),
           dlq_define_queue('endless', handler => 'nap'), dlq_define_queue('quick', handler => 'quick'),
           dlq_define_queue('theirs', handler => 'quick', owner => 'other');
    SQL
$node->sql('CREATE DATABASE model');
$node->sql("CREATE EXTENSION dlq; $setup", db => 'model');

sub done_in ($queue)
{
    return "SELECT count(*) FROM dlq.jobs WHERE queue = '$queue' AND state = 'done'";
}

sub drains ($queue, %where)
{
    my $before = $node->sql(done_in($queue), %where);
    $node->sql("SELECT feed('$queue', 10)", %where);
    return $node->poll_until(done_in($queue), $before + 10, %where);
}

my $stalled =
  q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid < 3 AND NOT granted};
my $gate = $node->session;
$gate->sql('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
$node->sql(q{SELECT feed('slow', 20, 1)});
$node->poll_until($stalled, 3);
ok(drains('quick'),  'a stalled queue leaves a runner for another queue');
ok(drains('theirs'), 'for another owner');
$node->sql('CREATE DATABASE db0 TEMPLATE model');
$node->sql(q{SELECT dlq_define_queue('quick', handler => 'quick')}, db => 'db0');
ok(drains('quick', db => 'db0'), 'and for another database');
is($node->sql($stalled), 3, 'and never takes it');

$gate->sql('SELECT pg_advisory_unlock(1)');
$node->poll_until(done_in('slow'), 20);
$node->sql(q{SELECT feed('slow', 20, 2), feed('slower', 20, 2)});
$node->poll_until($stalled, 3);
ok(drains('quick'), 'two stalled queues leave one as well');
$gate->quit;

# With one runner for all, they take turns.
$node->configure('dlq.max_workers' => 1);
$node->sql(q{SELECT feed('endless', 100000)});
ok(drains($_), "one runner serves $_ beside an endless backlog") for qw(quick theirs);
$node->configure('dlq.max_workers' => 4);

# Each database has more work than it can finish, for a runner and for its dispatcher.
my @databases = map { "db$_" } 1 .. ($ENV{DLQ_DATABASES} // 8);
$node->sql(join "\n", map { "CREATE DATABASE $_ TEMPLATE model;" } @databases);
$node->sql(join "\n", map { <<~"SQL" } @databases);
    \\connect $_
    SELECT dlq_define_queue('endless', handler => 'nap'), dlq_define_queue('timed');
    SELECT feed('endless', 5000), dlq_schedule('tick', '1 second', 'timed');
    SQL
my $progress =
  q{SELECT count(*) FILTER (WHERE state = 'done'), count(*) FILTER (WHERE queue = 'timed')
                 FROM dlq.jobs};
my @before = map { [split /[|]/, $node->sql($progress, db => $_)] } @databases;
my $moving = grep {
    $node->poll_until(
        "SELECT done > $before[$_][0] AND timed > $before[$_][1] FROM ($progress) p (done, timed)",
        't',
        db => $databases[$_]
    )
} keys @databases;
is($moving, scalar(@databases), 'all databases run jobs and schedules');
ok($node->poll_until(q{SELECT status FROM dlq_health() WHERE name = 'worker_slots'}, 'warning'),
    'by taking turns');
unlike($node->log_text, qr/WARNING|ERROR/, 'with no complaint');

done_testing();
