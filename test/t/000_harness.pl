# The cluster module does what the other tests rely on.
use v5.36;

use Test::More;

use Dlq::Cluster;

my $node = Dlq::Cluster->new('main')->start;
like($node->sql(q{SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'}),
    qr/^\Q$ENV{DLQ_STAGE}/, 'the server runs from the private copy');
is($node->sql(q{SELECT :'text', 2}, vars => { text => q{it's} }), q{it's|2},
    'variables are quoted');
is($node->try_sql('SELECT 1 / 0')->{sqlstate}, '22012',              'an error gives its SQLSTATE');
is($node->configure(work_mem => '7MB')->sql('SHOW work_mem'), '7MB', 'a setting is reloaded');

$node->sql('CREATE TABLE t (n int PRIMARY KEY)');
my ($holder, $waiter) = ($node->session, $node->session);
$holder->sql('BEGIN; INSERT INTO t VALUES (0)');
$waiter->send_sql('INSERT INTO t VALUES (0)');
$node->poll_until('SELECT pg_blocking_pids(' . $waiter->pid . ')', '{' . $holder->pid . '}');
$holder->sql('COMMIT');
is($waiter->result->{sqlstate}, '23505', 'a blocked statement ends after the commit');

$node->pgbench('INSERT INTO t VALUES (:client_id + 1)', '--client=3', '--transactions=1');
$holder->sql('BEGIN; INSERT INTO t VALUES (100)');
$waiter->send_sql('INSERT INTO t VALUES (100)');
my $offset = $node->log_size;
$node->kill9->start->wait_for_log(qr/automatic recovery in progress/, $offset);
ok(!$waiter->result->{ok}, 'a session sees the crash');
is($node->sql('SELECT sum(n) FROM t'), 6, 'only committed rows survive it');

my $idle = $node->session;
$node->restart('immediate');
is($idle->try_sql('DELETE FROM t')->{sqlstate}, '08006',
    'a session that was idle sees a crash too');

my $standby = $node->standby->start;
$node->sql('INSERT INTO t VALUES (4)');
$node->wait_for_catchup($standby);
is($node->sql('SELECT application_name FROM pg_stat_replication'), 'standby', 'a standby streams');
is($standby->promote->sql('INSERT INTO t VALUES (5); SELECT sum(n) FROM t'), 15, 'and takes over');

done_testing();
