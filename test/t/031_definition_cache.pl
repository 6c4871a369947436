# Cached definitions follow prepared transactions and reach standbys, and owners are checked.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node = Dlq::Cluster->new('main', conf => 'max_prepared_transactions = 2')->start;
$node->sql(<<~'SQL');
    CREATE ROLE reader LOGIN;
    CREATE ROLE shut_out;
    CREATE FUNCTION work(jsonb) RETURNS void LANGUAGE sql AS '';
    SELECT dlq_define_queue('orders');
    SQL

my $standby = $node->standby->start;
$node->wait_for_catchup($standby);
my %session =
  (primary => $node->session(user => 'reader'), standby => $standby->session(user => 'reader'));

sub readers_see ($expected, $name)
{
    $node->sql('SELECT pg_switch_wal()');
    $node->wait_for_catchup($standby);
    is($session{$_}->sql('SELECT count(*) FROM dlq.steps'), $expected, "$name, on the $_")
      for sort keys %session;
    return;
}

readers_see(0, 'no grant');
$node->sql(q{BEGIN; SELECT dlq_grant('reader', '{read}', 'orders'); PREPARE TRANSACTION 'grant'});
readers_see(0, 'a prepared grant');
$node->sql(q{COMMIT PREPARED 'grant'});
readers_see(1, 'a committed grant');
$node->sql(q{SELECT dlq_revoke('reader', '{read}')});
readers_see(0, 'a revoked grant');
is($standby->try_sql(q{SELECT dlq_pause('orders')})->{sqlstate},
    '25006', 'a standby defines nothing');

$node->sql('REVOKE CONNECT ON DATABASE postgres FROM PUBLIC');
my $warnings =
  $node->try_sql(q{SELECT dlq_define_queue('stuck', owner => 'shut_out', handler => 'work')})
  ->{err};
like($warnings, qr/GRANT CONNECT ON DATABASE postgres TO shut_out/, 'an owner needs CONNECT');
is(
    0 + ($warnings =~ /ALTER ROLE shut_out LOGIN/),
    0 + ($node->sql('SHOW server_version_num') < 170_000),
    'and LOGIN, before PostgreSQL 17'
);

# In a dump, a dropped role would be a number, and so perhaps another role.
$node->sql(
    q{CREATE ROLE gone; SELECT dlq_grant(role, '{erase}') FROM unnest('{gone,reader}'::text[]) role}
);
$node->sql('DROP ROLE gone');
my @dumped = $node->client_command('pg_dump') =~ /^0\t(\S+)\terase$/gm;
is("@dumped", 'reader', 'a dump leaves out the powers of a dropped role');
done_testing();
