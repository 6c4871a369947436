# With nothing due, dlq costs nothing: no process but the launcher, no wake-up and no WAL.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node =
  Dlq::Cluster->new('main', conf => "autovacuum = off\nwal_level = minimal\nmax_wal_senders = 0");
$node->start->sql(<<~'SQL');
    CREATE FUNCTION work(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN IF payload ? 'bad' THEN RAISE 'bad'; END IF; END $$;
    SELECT dlq_define_queue('jobs', handler => 'work');
    SELECT dlq_enqueue('jobs', '{}', key => 'done', ordering_key => 'a', version => 1),
           dlq_enqueue('jobs', '{"bad": 1}'), dlq_enqueue('jobs', '{}', run_at => now() + '1 day'),
           dlq_once('scope', 'key');
    SELECT dlq_schedule('rare', format('0 0 1 %s *', (extract(month FROM now())::int + 5) % 12 + 1), 'jobs');
    SQL
$node->wait_for_log(qr/dlq alert/);
$node->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE state = 'done'}, 1);

# A start runs every chore. Finding nothing to do, none takes a transaction id.
my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
my $xid      = $node->sql($next_xid);
$node->restart;
$node->poll_until(
    q{SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'dlq dispatcher'});

# Watched from another database, so that the sessions counted here are dlq's own.
my $watcher = $node->session(db => 'template1');
my $processes =
  q{SELECT string_agg(backend_type, ', ') FROM pg_stat_activity WHERE backend_type ^@ 'dlq'};
ok($node->poll_until($processes, 'dlq launcher', db => 'template1'), 'only the launcher stays');
is($watcher->sql($next_xid), $xid, 'chores with nothing to do write nothing');

my $activity = <<~'SQL';
    SELECT pg_current_wal_insert_lsn(), sessions, xact_commit + xact_rollback
    FROM pg_stat_database WHERE datname = 'postgres'
    SQL
$node->poll_until(q{SELECT count(*) FROM pg_stat_activity WHERE datname = 'postgres'},
    0, db => 'template1');
my $before = $watcher->sql($activity);

# The claim is that nothing happens, so there is nothing to poll for.
$watcher->sql('SELECT pg_sleep(2)');
is($watcher->sql($activity),  $before,        'no WAL is written, and no transaction runs');
is($watcher->sql($processes), 'dlq launcher', 'and no worker is started');
$watcher->quit;

done_testing();
