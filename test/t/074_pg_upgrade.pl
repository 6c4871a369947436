# pg_upgrade makes no copy: nothing runs during it, and work goes on after it.
# DLQ_OLD_BINDIR names an older server that has dlq installed. Without it, both are this one.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::Copies qw(contents effects fill jobs settle_down);
use Dlq::PaymentService;
use Dlq::Util qw(run_ok);

my $new_bin = run_ok([qw(pg_config --bindir)]);
my $old_bin = $ENV{DLQ_OLD_BINDIR} // $new_bin;
my $pay     = Dlq::PaymentService->start;
my @cluster = (conf => "dlq.allowed_networks = '127.0.0.1/32'", initdb => ['--data-checksums']);
my ($old, $contents);
{
    local $ENV{PATH} = "$old_bin:$ENV{PATH}";

    # A server that has failed over before, as pg_upgrade sets the timeline back.
    my $first = Dlq::Cluster->new('first', @cluster)->start;
    $old = $first->standby('old')->start->promote;
    $first->stop;
    $old->configure('dlq.enabled' => 'off');
    fill($old, $pay);
    $old->sql('CREATE DATABASE clone TEMPLATE postgres', db => 'template1');
    $contents = contents($old);
    note 'from ', $old->sql('SHOW server_version');
    $old->sql('ALTER SYSTEM RESET dlq.enabled');

    # Recent minor releases, such as 15.20, keep an option on every column of every table. It stops
    # pg_upgrade to a release from before it, such as 18.6, with or without dlq.
    $old->sql(q{UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ 'pg_attver'},
        db => $_)
      for $old_bin eq $new_bin ? () : qw(postgres clone);
    $old->stop;
}

my $new     = Dlq::Cluster->new('new', @cluster, extension => 0);
my @upgrade = (
    qw(pg_upgrade --no-sync --username=postgres),
    "--old-bindir=$old_bin",
    "--new-bindir=$new_bin",
    '--old-datadir=' . $old->data_dir,
    '--new-datadir=' . $new->data_dir,
    '--socketdir=' . $new->dir
);
ok(eval { $new->server_command(@upgrade) }, 'pg_upgrade passes')
  or die $@, run_ok(['tail', glob $new->data_dir . '/pg_upgrade_output.d/*/log/*.log']), "\n";
is($pay->stats->{requests}, 0, 'nothing is sent during pg_upgrade');

$new->append_conf('dlq.enabled = off')->start;
is(contents($new), $contents,                                    'every row and sequence is there');
is($new->sql('SELECT count(*) FROM dlq.queues WHERE paused'), 0, 'no queue is paused');
is($new->sql('SELECT count(*) FROM dlq.queues WHERE paused', db => 'clone'),
    4, 'but a copy stays one');
my $standby = $new->standby;

settle_down($new->configure('dlq.enabled' => 'on'));
is(effects($new, 'order'), 'capture:done invoice:done reserve:done', 'the order runs');
is_deeply([map { $_->{method} } $pay->requests], [qw(POST POST)], 'with no need of a probe');
is($new->sql(q{SELECT key FROM dlq_claim('mail', 10)}), 'unsent', 'nothing is in doubt');
is($new->try_sql(q{SELECT dlq_enqueue('books', '[]', key => 'done')})->{sqlstate},
    'DQ409', 'keys are remembered');
is(
    $new->sql(q{SELECT dlq_enqueue('books', '{}', key => 'done')}),
    $new->sql(q{SELECT job_id FROM dlq.jobs WHERE key = 'done'}),
    'and so are their payloads'
);
$new->sql(q{SELECT dlq_replay(job_id, 'corrected') FROM dlq.dead_letters});
ok($new->poll_until('SELECT verdict FROM dlq.cases', 'converged'), 'an old case is replayed');
$new->stop;

$standby->start->promote->sql(q{SELECT dlq_claim('mail')});
is(jobs($standby)->{unsent}, 'quarantined', 'a failover after the upgrade is still noticed');

done_testing();
