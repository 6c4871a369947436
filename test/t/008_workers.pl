# Workers that are terminated, find no slot, or meet a database with unusual defaults.
use v5.36;
use Test::More;
use Dlq::Util qw(capture wait_until);
use Dlq::Work;

my $node = Dlq::Work->new->start->set_up;

sub wait_for_no_workers ()
{
    return $node->poll_until(
        q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'dlq [rd]'}, 0);
}

my $TIMES = $ENV{DLQ_LARGE} ? 20 : 3;

# By process title, which a worker has before it has connected.
sub terminate_a ($type)
{
    my @pgrep = ('pgrep', '--newest', '--parent', $node->pid, '--full', "dlq $type");
    my $pid   = wait_until("a $type", sub { capture(\@pgrep)->{out} });
    kill 'TERM', $pid;
    return wait_until("$type $pid to end", sub { !kill 0, $pid });
}

# A new definition gives the dispatcher work too.
my $app = $node->session;
for my $type (qw(runner dispatcher launcher))
{
    for my $round (1 .. $TIMES)
    {
        $app->sql(<<~"SQL");
            SELECT dlq_define_queue('work', contact => '$type $round');
            SELECT dlq_enqueue('work', jsonb_build_object('n', 500 * $round + n))
            FROM generate_series(1, 500) n
            SQL
        terminate_a($type);
    }
    $node->wrote_once(500 * $TIMES, "work goes on after $TIMES ${type}s are terminated");
}

# The lock stops each worker before it is ready.
$node->configure('dlq.enabled' => 'off');
wait_for_no_workers();
$app->sql(q{SELECT dlq_define_queue('work', contact => 'starting')});
$node->enqueue(10);
$app->sql('BEGIN; LOCK dlq.outbox');
$node->configure('dlq.enabled' => 'on');
terminate_a($_) for (qw(dispatcher runner)) x 2;
$app->sql('COMMIT');
$node->wrote_once(10, 'and after they are terminated while they start');
unlike($node->log_text, qr/terminating any other active|WARNING/, 'with no restart or warning');

# No slot has leaked if the queue still gets all its runners.
$app->sql('SELECT pg_advisory_lock(1)');
$node->enqueue(3, q{'SELECT pg_advisory_xact_lock_shared(1)'});
ok($node->poll_until('SELECT count(*) FROM pg_locks WHERE objsubid = 1 AND NOT granted', 3),
    'three runners still work at once');
$app->quit;
$node->wrote_once(3, 'and finish');
$node->failures;

$node->sql(q{ALTER ROLE app SET work_mem = '7MB'});
$node->enqueue(1, q{$$SELECT 1 / (current_setting('work_mem') = '7MB')::integer$$});
$node->wrote_once(1, "the next job has its owner's new settings");

$node->sql(q{ALTER DATABASE postgres SET default_transaction_isolation = serializable});
$node->enqueue(2000, q{'SELECT count(*) FROM done WHERE n < 0'});
$node->wrote_once(2000, 'jobs run where the default is serializable');

$node->sql(q{ALTER DATABASE postgres SET default_transaction_read_only = on});
wait_for_no_workers();
my $offset = $node->log_size;
$node->sql(q{BEGIN READ WRITE; SELECT dlq_enqueue('work', '{"n": 1}'); COMMIT});
$node->sql(q{CREATE DATABASE other}, db => 'template1');
$node->set_up(db => 'other')->enqueue(1, 'NULL', db => 'other');
$node->wrote_once(1, 'beside a read-only database, another works', db => 'other');
is($node->sql(q{SELECT state, attempt FROM dlq.jobs WHERE state <> 'done'}),
    'ready|0', 'the read-only one waits');
unlike($node->log_text($offset), qr/WARNING|ERROR|FATAL/, 'quietly');
$node->sql(q{ALTER DATABASE postgres RESET ALL}, db => 'other');
$node->wrote_once(1, 'until it is writable');

# A parallel query takes the only slot that the two launchers leave.
$node->append_conf('max_worker_processes = 3')->configure('dlq.enabled' => 'off')->restart;
my $parallel = $node->sql(
    q{SELECT name FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query')});
$app = $node->session;
$app->send_sql("SET $parallel = on; SELECT pg_sleep(1000)");
$node->poll_until(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'},
    1);
$offset = $node->log_size;
$node->configure('dlq.enabled' => 'on')->enqueue(100);
$node->wait_for_log(qr/no background worker slot is free/, $offset);
is($node->sql('SELECT count(*) FROM done'), 0, 'with no free slot, jobs wait');
$node->sql('SELECT pg_cancel_backend(' . $app->pid . ')');
$node->wrote_once(100, 'and drain through one slot when it frees');
is(scalar(() = $node->log_text($offset) =~ /WARNING/g), 1,   'after one warning');
is($node->failures,                                     q{}, 'and with no attempt spent');
done_testing();
