# The health checks that need a server's settings, other backends, or a standby.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node = Dlq::Cluster->new('main', conf => 'max_prepared_transactions = 2')->start;
$node->sql(<<~'SQL');
    CREATE FUNCTION work(jsonb) RETURNS void LANGUAGE sql AS '';
    SELECT dlq_define_queue('jobs', handler => 'work');
    CREATE PROCEDURE use_xids() LANGUAGE plpgsql AS $$
    BEGIN
        FOR i IN 1 .. 11000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP;
    END $$;
    SQL
my $problems = q{SELECT string_agg(name, ' ') FROM dlq_health() WHERE status <> 'ok'};
$node->poll_until($problems, q{});

# Waits for the check to fail alone, and runs its hint.
sub mend ($check, $detail, $then = sub { })
{
    $node->poll_until($problems, $check);
    my $row = "FROM dlq_health() WHERE name = '$check'";
    like($node->sql("SELECT detail $row"), $detail, "$check names its cause");
    $node->sql($node->sql("SELECT hint $row"));
    $then->();
    return ok($node->poll_until($problems, q{}), 'and its hint mends it');
}

$node->configure('dlq.enabled' => 'off');
mend('enabled', qr/dlq[.]enabled is off/);

$node->configure(autovacuum => 'off');
mend('autovacuum', qr/is off/);

my $holder = $node->session;
$holder->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $pid = $holder->pid;
$node->sql('CALL use_xids()');
mend('vacuum_horizon', qr/backend $pid of role postgres/);

$node->sql(q{BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'it''s'; CALL use_xids()});
mend('vacuum_horizon', qr/prepared transaction 'it''s'/);

$node->sql(q{SELECT dlq_enqueue('jobs', '{}', run_at => now() + '1 day')});
my $standby = $node->backup('standby', qw(--write-recovery-conf --create-slot --slot=behind))
  ->append_conf('hot_standby_feedback = on')->start;
is($standby->sql($problems), q{}, 'a standby is healthy with no workers');
my $metrics = $standby->sql('SELECT dlq_metrics()');
like($metrics, qr/^dlq_jobs[{]queue="jobs",state="scheduled"[}] 1$/m, 'and gives metrics');
like($metrics, qr/^dlq_standby 1$/m,                                  'that say what it is');
$node->poll_until('SELECT xmin IS NOT NULL FROM pg_replication_slots');
$standby->stop;
$node->sql('CALL use_xids()');
mend('vacuum_horizon', qr/replication slot 'behind'/);

# The logical replication launcher takes one slot, and dlq's launcher the next.
my $restart = sub { $node->restart };
$node->sql('ALTER SYSTEM SET max_worker_processes = 2');
$node->restart->sql(q{SELECT dlq_enqueue('jobs', '{}')});
mend('worker_slots', qr/No worker slot has been free since/, $restart);

$node->sql('ALTER SYSTEM SET max_worker_processes = 1');
$node->restart;
mend('launcher', qr/not running/, $restart);

done_testing();
