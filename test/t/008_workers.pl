# Workers that are terminated, find no slot, or meet a database with unusual defaults.
use v5.36;
use Test::More;
use Dlq::Util qw(capture wait_until);
use Dlq::Work;

my $node = Dlq::Work->new->start->set_up;

# By process title, which a worker has before it has connected.
sub started_workers ($type)
{
    return split /\n/,
      capture(['pgrep', '--parent', $node->pid, '--full', "dlq $type"])->{out};
}

# The postmaster waits a second before it starts the launcher again.
my %times = (runner => 20, dispatcher => 20, launcher => $ENV{DLQ_LARGE} ? 20 : 2);
for my $type (sort keys %times)
{
    my %seen;
    my $jobs = 0;
    while (keys %seen < $times{$type})
    {
        $node->sql(<<~"SQL");
            SELECT dlq_define_queue('work', contact => '$jobs');
            SELECT dlq_enqueue('work', jsonb_build_object('n', $jobs + n)) FROM generate_series(1, 200) n
            SQL
        $jobs += 200;
        my $pid = wait_until("a new $type", sub { (grep { !$seen{$_} } started_workers($type))[0] });
        kill 'TERM', $pid;
        $seen{$pid} = 1;
        wait_until("$type $pid to end", sub { !kill 0, $pid });
        $node->sql(q{SELECT dlq_enqueue('work', '{"n": 0}', key => 'wake')});
    }
    $node->drain->sql('DELETE FROM done WHERE n = 0');
    $node->wrote_once($jobs, "work goes on after $times{$type} ${type}s are terminated");
}
unlike($node->log_text, qr/terminating any other active|WARNING/, 'with no restart or warning');

# No slot has leaked if the queue still gets all its runners.
my $app = $node->session;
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
$node->poll_until(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'dlq [rd]'}, 0);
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
my $parallel = $node->sql(q{SELECT name FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query')});
$app = $node->session;
$app->send_sql("SET $parallel = on; SELECT pg_sleep(1000)");
$node->poll_until(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'}, 1);
$offset = $node->log_size;
$node->configure('dlq.enabled' => 'on')->enqueue(100);
$node->wait_for_log(qr/no background worker slot is free/, $offset);
is($node->sql('SELECT count(*) FROM done'), 0, 'with no free slot, jobs wait');
$node->sql('SELECT pg_cancel_backend(' . $app->pid . ')');
$node->wrote_once(100, 'and drain through one slot when it frees');
is(scalar(() = $node->log_text($offset) =~ /WARNING/g), 1,   'after one warning');
is($node->failures,                                     q{}, 'and with no attempt spent');
done_testing();
