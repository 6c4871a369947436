# The largest replay: one job more is refused, and planning it takes bounded memory.
use v5.36;

use List::Util qw(max);
use Test::More;

use Dlq::Cluster;
use Dlq::Util qw(slurp wait_until);

plan skip_all => 'set DLQ_LARGE=1 to plan 1,000,000 jobs' if !$ENV{DLQ_LARGE};

my $PATIENCE = 900;
my $node     = Dlq::Cluster->new('main', conf => 'max_wal_size = 2GB')->start;
$node->sql(<<~'SQL', timeout => $PATIENCE);
    CREATE TABLE fixed ();
    CREATE FUNCTION handle(jsonb) RETURNS bigint LANGUAGE plpgsql
        AS $$ BEGIN RETURN (SELECT 1 / count(*) FROM public.fixed); END $$;
    SELECT dlq_define_queue('big', handler => 'handle');
    SELECT count(dlq_enqueue('big', to_jsonb(n))) FROM generate_series(1, 1000001) n;
    SQL
$node->poll_until('SELECT NOT EXISTS (SELECT FROM dlq.outbox)', 't', timeout => $PATIENCE);
$node->sql('INSERT INTO fixed DEFAULT VALUES');

is($node->try_sql(q{SELECT dlq_replay(queue => 'big', reason => 'fixed')})->{sqlstate},
    '54000', '1,000,001 jobs are refused');

for my $jobs (100_000, 1_000_000)
{
    my ($planner, $watcher) = ($node->session, $node->session);
    my ($pid,     $peak)    = ($planner->pid,  0);
    $planner->send_sql(
        "SELECT to_replay FROM dlq_replay(queue => 'big', max_jobs => $jobs, reason => 'fixed')");
    wait_until(
        'the plan',
        sub {
            $peak = max($peak, slurp("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m);
            return $watcher->sql("SELECT count(*) FROM dlq.replays WHERE jobs = $jobs");
        },
        $PATIENCE
    );
    is($planner->result->{out}, $jobs, "$jobs jobs are planned");
    cmp_ok($peak / 1024, '<', 256, 'in under 256 MB');
    note sprintf '%d MB, %.2f s of CPU', $peak / 1024,
      (split q{ }, slurp("/proc/$pid/schedstat"))[0] / 1e9;
}

done_testing();
