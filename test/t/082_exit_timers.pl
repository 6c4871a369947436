# A runner that is terminated in a shared batch has a timer ticking. It must not outlive the runner's
# place in shared memory, or the server would restart.
use v5.36;
use Test::More;
use Dlq::Work;

my $node = Dlq::Work->new('main', conf => 'dlq.max_workers = 4')->start->set_up;
$node->enqueue(40_000, q{CASE WHEN n % 8 = 0 THEN 'SELECT pg_sleep(0.002)' END});

my $terminated = 0;
while ($terminated < 20 && $node->log_text !~ /by signal/)
{
    $terminated += $node->try_sql(<<~'SQL')->{out} || 0;
        SELECT count(*) FILTER (WHERE pg_terminate_backend(pid, 60000)) FROM pg_stat_activity
        WHERE backend_type = 'dlq runner' AND wait_event = 'PgSleep'
        SQL
    $node->poll_until(q{SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
}
is(join(q{}, $node->log_text =~ /(.*by signal.*)/), q{}, "$terminated runners leave with no crash");
done_testing();
