# A standby is silent. Once promoted, or recovered from a backup, it drains and repeats nothing.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::Copies qw(doubled effects fill jobs settle_down);
use Dlq::PaymentService;

my $pay     = Dlq::PaymentService->start;
my $primary = Dlq::Cluster->new('primary', conf => <<~'CONF')->start;
    dlq.allowed_networks = '127.0.0.1/32'
    dlq.enabled = off
    max_prepared_transactions = 1
    CONF
fill($primary, $pay);

sub with_workers ($node, $conf = q{}) { return $node->append_conf("dlq.enabled = on\n$conf") }

sub drains ($node, $what)
{
    settle_down($node);
    is(effects($node, 'order'), 'capture:done invoice:done reserve:done', "$what: the order ends");
    is(effects($node, $_),      'main:unknown', "$what: job $_ is in doubt") for qw(unsent behind);
    is($node->sql('SELECT count(*) FROM dlq.queues WHERE paused'), 0, "$what: no queue is paused");
    return is_deeply([doubled($pay)], [], "$what: nothing is charged twice");
}

my $standby  = with_workers($primary->standby)->start;
my $lossless = with_workers($primary->standby('lossless'), 'dlq.lossless_failover = on');
my $manual   = $primary->standby('manual');
my $started  = with_workers($primary->backup('started'));
my $past     = with_workers($primary->backup('past'), <<~'CONF');
    restore_command = 'false'
    recovery_target = immediate
    recovery_target_action = promote
    CONF
$past->append_conf(q{}, 'recovery.signal');

subtest 'a standby' => sub {
    $primary->wait_for_catchup($standby);
    is_deeply(jobs($standby), jobs($primary), 'shows the same jobs');
    for my $view (split /\n/,
        $primary->sql(q{SELECT viewname FROM pg_views WHERE schemaname = 'dlq'}))
    {
        my $count = "SELECT count(v::text) FROM dlq.$view v";
        is($standby->sql($count, user => 'app'), $primary->sql($count, user => 'app'), $view);
    }
    is($standby->sql(q{SELECT count(*) FROM dlq_health() WHERE status = 'critical'}),
        0, 'is in good health');
    like($standby->sql('SELECT dlq_metrics()'), qr/^dlq_queue_paused\S+ 0$/m, 'gives metrics');
    like(
        $standby->sql('SELECT dlq_inspect(job_id) FROM dlq.dead_letters'),
        qr/no such thing/,
        'shows a case'
    );
    is($standby->try_sql("SELECT $_")->{sqlstate}, '25006', "refuses $_")
      for q{dlq_enqueue('mail', '{}')}, q{dlq_claim('mail')}, q{dlq_resume('mail')},
      q{dlq_once('a', 'b')}, q{dlq_run()}, q{dlq_reconcile()};
    is($standby->sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'dlq'}),
        0, 'has no workers');
    is($pay->stats->{requests}, 0, 'has sent nothing');
};

# The standbys fall behind, while the primary commits, sends and is lost.
$primary->sql(<<~'SQL');
    BEGIN;
    SELECT dlq_enqueue('orders', '{"amount": 5}', key => 'prepared');
    PREPARE TRANSACTION 'late';
    CHECKPOINT;
    SQL
$primary->wait_for_catchup($standby);
$standby->configure(primary_conninfo => q{});
$standby->poll_until('SELECT count(*) FROM pg_stat_wal_receiver', '0');
$primary->sql(q{COMMIT PREPARED 'late'});
settle_down($primary->configure('dlq.enabled' => 'on'));
is(scalar $pay->ledger, 2, 'the primary charges');
$primary->kill9;

subtest 'a promotion' => sub {
    my $session = $standby->session;
    $session->sql('TABLE dlq.queues');
    $standby->promote;
    $session->sql(q{SELECT dlq_enqueue('mail', '{}', key => 'new')});
    is($session->sql(q{SELECT count(*) FROM dlq_claim('mail', 10)}),
        0, 'nothing is handed out while a prepared job is undecided');
    like($session->sql(q{SELECT DISTINCT pause_reason FROM dlq.queues}),
        qr/failover/, 'and the queues say why');
    $session->sql(q{COMMIT PREPARED 'late'});
    is($session->sql(q{SELECT key FROM dlq_claim('mail', 10, wait => '30s')}),
        'new', 'then only the job enqueued since');
    drains($standby, 'promoted');
    is(jobs($standby)->{prepared}, 'done', 'the prepared order ends too');
    is(
        $standby->sql(
            q{SELECT detail FROM dlq.audit_log WHERE action = 'failover' AND queue = 'mail'}),
        '{"lossless": false, "jobs_in_doubt": 3}',
        'the audit log has the count'
    );

    $standby->sql(q{SELECT dlq_enqueue('mail', '{}', key => 'after')});
    is($standby->kill9->start->sql(q{SELECT key FROM dlq_claim('mail', 10)}),
        'after', 'a crash is no second failover');
    $standby->stop;
};

$past->start->poll_until('SELECT NOT pg_is_in_recovery()');
drains($past, 'recovered to a point in time');
$past->stop;
drains($started->start, 'a base backup that is just started');
$started->stop;

$manual->start->promote;
is($manual->sql(q{SELECT count(*) FROM dlq_claim('mail', 10)}),
    0, 'with the workers off, a claim hands out nothing doubtful');
is(jobs($manual)->{unsent}, 'quarantined', 'and checks the jobs itself');
$manual->stop;

$lossless->start->promote;
is($lossless->sql(q{SELECT key FROM dlq_claim('mail', 10, wait => '30s')}),
    'unsent', 'dlq.lossless_failover puts nothing in doubt');

done_testing();
