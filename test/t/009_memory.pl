# Through mixed outcomes, a runner's memory and descriptors level off, and autovacuum runs.
use v5.36;
use Test::More;
use Dlq::Util qw(slurp);
use Dlq::Work;

my $ROUND = ($ENV{DLQ_LARGE} ? 1_000_000 : 60_000) / 4;
my $node  = Dlq::Work->new('main', conf => "dlq.max_workers = 1\nautovacuum_naptime = 1")->start;
$node->set_up->sql(<<~'SQL');
    CREATE FUNCTION mixed(job dlq.job) RETURNS jsonb LANGUAGE plpgsql AS $$
    DECLARE
        n integer := job.payload -> 'n';
    BEGIN
        PERFORM work(job.payload);
        IF n % 20 = 0 THEN
            PERFORM n / 0;
        ELSIF n % 20 = 1 AND job.attempt = 1 THEN
            PERFORM dlq_raise('quota', 'busy with ' || n);
        ELSIF n % 500 = 2 THEN
            CREATE TEMP TABLE scratch (n integer);
        ELSIF n % 500 = 3 THEN
            RETURN to_jsonb(repeat(n::text, 20000));
        END IF;
        RETURN job.payload;
    END $$;
    SELECT dlq_define_queue('work', handler => 'mixed');
    SQL

my (@pids, @kilobytes, @descriptors);
for my $round (1 .. 4)
{
    $node->enqueue($ROUND)->wrote_once($ROUND * 19 / 20, "round $round");
    my ($pid) = $node->pids('runner');
    my $status = slurp("/proc/$pid/status");
    push @pids,        $pid;
    push @kilobytes,   $status =~ /^RssAnon:\s*(\d+)/m;
    push @descriptors, $status =~ /^FDSize:\s*(\d+)/m;
}
note "private kB after each $ROUND jobs: @kilobytes";
is($pids[-1], $pids[0], 'one runner did it all');
SKIP:
{
    skip 'the sanitizers hold freed memory back', 2 if $ENV{DLQ_SANITIZED};
    cmp_ok($kilobytes[-1], '<', 32 * 1024,            'its private memory is under 32 MB');
    cmp_ok($kilobytes[-1], '<', $kilobytes[1] + 2048, 'and level');
}
is($descriptors[-1], $descriptors[1], 'like its table of descriptors');
is($node->sql('SELECT count(*) FROM dlq.dead_letters'),
    $ROUND / 5, 'the failures are in quarantine');
ok(
    $node->poll_until(
        q{SELECT autovacuum_count > 0 FROM pg_stat_all_tables WHERE relid = 'dlq.outbox'::regclass}
    ),
    'autovacuum learns of the dead rows'
);
done_testing();
