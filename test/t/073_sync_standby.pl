# While a synchronous standby is missing nothing is sent, and the server still stops cleanly.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::PaymentService;
use Dlq::Util qw(run_ok);

my $pay     = Dlq::PaymentService->start;
my $primary = Dlq::Cluster->new('primary', conf => "dlq.allowed_networks = '127.0.0.1/32'")->start;
$primary->sql(<<~'SQL', vars => { url => $pay->url('/charges') });
    SELECT dlq_define_queue('charges', url => :'url');
    SELECT dlq_define_queue('mail');
    SQL
my $standby = $primary->standby;

sub waiter ($type)
{
    my $from = "FROM pg_stat_activity WHERE backend_type = '$type' AND wait_event = 'SyncRep'";
    $primary->poll_until("SELECT count(*) $from", '1');
    return $primary->sql("SELECT pid $from");
}

$primary->configure(synchronous_standby_names => 'standby');
$primary->sql(<<~'SQL');
    SET synchronous_commit = local;
    SELECT dlq_enqueue('charges', '{}'), dlq_enqueue('mail', '{}');
    SQL
my $dispatcher = waiter('dlq dispatcher');
$primary->sql("SELECT pg_cancel_backend($dispatcher)");

my $worker = $primary->session;
$worker->sql('SET synchronous_commit = off');
$worker->send_sql(q{SELECT lease FROM dlq_claim('mail')});
ok(waiter('client backend'), 'a claim waits for the standby, whatever the session prefers');
is(waiter('dlq dispatcher'), $dispatcher, 'so does the dispatcher, even when cancelled');

$primary->stop('fast');
like(
    run_ok(['pg_controldata', $primary->data_dir], env => { LC_ALL => 'C' }),
    qr/cluster state: +shut down$/m,
    'a fast shutdown is clean'
);
is($pay->stats->{requests}, 0, 'nothing unreplicated was sent');

# The intent had committed locally, so after the restart nobody can tell that it was never sent.
$primary->start;
$standby->start;
$primary->sql(q{SELECT dlq_enqueue('charges', '{}', key => 'next')});
ok($standby->poll_until(q{SELECT state FROM dlq.jobs WHERE key = 'next'}, 'done'),
    'with the standby back, work goes on');
is($primary->sql(q{SELECT count(*) FROM dlq.jobs WHERE queue = 'charges'}), 2, 'no job is lost');
is(scalar $pay->ledger, 1, 'and only the new one is sent');

done_testing();
