# A logical subscriber follows its publisher, changes nothing itself, and takes over on dlq_resume.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::Copies qw(contents fill settle_down);
use Dlq::PaymentService;

my $pay  = Dlq::PaymentService->start;
my $conf = "dlq.allowed_networks = '127.0.0.1/32'\nwal_level = logical\n";
my $from = Dlq::Cluster->new('publisher', conf => "${conf}dlq.enabled = off")->start;
my $to   = Dlq::Cluster->new(
    'subscriber',
    conf      => "${conf}wal_retrieve_retry_interval = 10ms\nmax_worker_processes = 16",
    extension => 0
)->start;

fill($from, $pay);
$to->sql('CREATE ROLE app LOGIN; CREATE ROLE auditor');
$to->sql($from->client_command(qw(pg_dump --schema-only)));
$from->sql('CREATE PUBLICATION everything FOR ALL TABLES');

my $session = $to->session;
is($session->sql('SELECT count(*) FROM dlq.queues'), 0, 'the subscriber starts empty');
$to->sql(q{CREATE SUBSCRIPTION everything CONNECTION :'from' PUBLICATION everything},
    vars => { from => $from->connstr });
$to->poll_until(q{SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel});
is($session->sql('SELECT count(*) FROM dlq.queues WHERE paused'), 4, 'its queues arrive paused');

# A lease that has run out, and a schedule that is due, are the publisher's to deal with.
$from->sql(<<~'SQL');
    UPDATE dlq.outbox SET due_at = now() WHERE key = 'leased';
    UPDATE dlq.schedule SET next_run_at = now();
    SQL

sub catch_up ()
{
    my $mark = $from->sql(q{INSERT INTO written (step) VALUES ('mark') RETURNING id});
    return $to->poll_until("SELECT EXISTS (SELECT FROM written WHERE id = $mark)");
}
catch_up();
$session->quit;
$to->restart->poll_until(
    q{SELECT EXISTS (SELECT FROM pg_stat_activity
    WHERE backend_type = 'dlq dispatcher' AND datname = 'postgres' AND state = 'idle')}
);
is(contents($to, sequences => 0), contents($from, sequences => 0), 'its workers change nothing');

settle_down($from->configure('dlq.enabled' => 'on'));
$from->poll_until(q{SELECT state FROM dlq.jobs WHERE key = 'leased'}, 'quarantined');
$from->poll_until(q{SELECT bool_and(alerted_at IS NOT NULL) FROM dlq.cause});
$from->configure('dlq.enabled' => 'off');
$from->poll_until(
    q{SELECT count(*) FROM pg_stat_activity
    WHERE backend_type IN ('dlq dispatcher', 'dlq runner')}, '0'
);
$from->sql(<<~'SQL');
    SELECT dlq_enqueue('books', '{}', key => 'old', ordering_key => 'lane');
    SELECT dlq_replay(job_id, 'corrected') FROM dlq.dead_letters WHERE key = 'dead';
    SQL
catch_up();
is(contents($to, sequences => 0), contents($from, sequences => 0), 'it follows every change');
is($pay->stats->{requests},       2,                               'and only the publisher sends');

$to->sql(<<~'SQL');
    DROP SUBSCRIPTION everything;
    SELECT setval('written_id_seq', 100);
    SELECT dlq_enqueue('books', '{}', key => 'early', ordering_key => 'lane');
    SELECT dlq_resume(queue, lossless => true) FROM dlq.queues;
    SELECT dlq_enqueue('books', '{}', key => 'late', ordering_key => 'lane');
    SELECT dlq_define_queue('fresh', owner => 'app', handler => 'note');
    SELECT dlq_define_error('orders', code => '419', error_class => 'quota');
    SELECT dlq_enqueue('fresh', '{"fail": "main"}');
    SQL
settle_down($to);
is(
    $to->sql(
        q{SELECT string_agg(key, ' ' ORDER BY id) FROM written WHERE id > 100 AND key <> 'dead'}),
    'old early late',
    'after the switch, new jobs queue up behind old ones'
);
$to->poll_until(q{SELECT count(*) FROM dlq.dead_letters WHERE queue = 'fresh'}, '1');
is($to->sql(<<~'SQL'), 2, 'and new queues, steps and replays get new ids');
    SELECT replay_id FROM dlq_replay(queue => 'fresh', reason => 'again')
    SQL
is($to->sql(q{SELECT key FROM dlq_claim('mail', 10)}), 'unsent', 'waiting jobs are handed out');

SKIP:
{
    skip 'pg_createsubscriber came with PostgreSQL 17', 1
      if $from->sql('SHOW server_version_num') < 170_000;
    my $converted = $from->standby('converted');
    $converted->server_command(
        qw(pg_createsubscriber --database=postgres --subscriber-username=postgres),
        '--pgdata=' . $converted->data_dir,
        '--publisher-server=' . $from->connstr,
        '--socketdir=' . $converted->dir
    );
    is(
        $converted->start->sql('SELECT DISTINCT pause_reason FROM dlq.queues'),
        'this database is a copy',
        'a standby that was made a subscriber is a copy too'
    );
}

done_testing();
