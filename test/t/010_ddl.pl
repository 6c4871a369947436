# Workers step aside for statements that they would block, and leave nothing behind.
use v5.36;
use Test::More;
use Dlq::Work;

my $node = Dlq::Work->new('main', extension => 0)->start;

# A job that enqueues itself again keeps a runner at work for ever.
sub keep_busy ($db)
{
    $node->set_up(db => $db)->sql(<<~'SQL', db => $db);
        TRUNCATE done;
        CREATE OR REPLACE FUNCTION again() RETURNS uuid LANGUAGE sql
            AS $$ SELECT dlq_enqueue('work', '{"sql": "SELECT pg_sleep(0.002), again()"}') $$;
        SELECT again();
        SQL
    return is_busy($db);
}

sub is_busy ($db)
{
    my $count = $node->sql('SELECT count(*) FROM done', db => $db);
    return $node->poll_until("SELECT count(*) > $count FROM done", 't', db => $db);
}

sub succeeds ($statement, %option)
{
    return is($node->try_sql($statement, %option)->{err}, q{}, $statement);
}

$node->sql('CREATE DATABASE shop');
keep_busy('shop');
succeeds('ALTER DATABASE shop RENAME TO store');
ok(is_busy('store'), 'work goes on under the new name');
succeeds('CREATE DATABASE clone TEMPLATE store');
ok(is_busy('store'), 'and after the copy');
succeeds('DROP DATABASE clone');
succeeds('SET client_min_messages = warning; ALTER EXTENSION dlq UPDATE', db => 'store');
ok(is_busy('store'), 'and after an update');
succeeds('BEGIN; DROP EXTENSION dlq; ROLLBACK', db => 'store');
ok(is_busy('store'), 'and after a drop that rolls back');
succeeds('VACUUM FULL dlq.outbox; REINDEX TABLE CONCURRENTLY dlq.outbox', db => 'store');
ok(is_busy('store'), 'and after the outbox is rewritten');

$node->sql('CREATE ROLE stranger LOGIN');
my @runners = $node->pids('runner');
is($node->try_sql('DROP DATABASE store', user => 'stranger')->{sqlstate},
    '42501', 'a stranger cannot drop it');
ok(scalar(grep { kill 0, $_ } @runners), 'nor stop its workers by trying');

succeeds('DROP EXTENSION dlq', db => 'store');
ok(keep_busy('store'), 'work starts again in a new extension');
succeeds('DROP DATABASE store');

for my $round (1 .. 4)
{
    $node->sql('CREATE DATABASE brief TEMPLATE template0');
    keep_busy('brief');
    succeeds('DROP DATABASE brief' . ($round % 2 ? q{} : ' WITH (FORCE)'));
}

$node->sql('CREATE DATABASE shop');
keep_busy('shop');
unlike($node->log_text, qr/dlq \w+: (?:WARNING|ERROR|FATAL)/, 'no worker was started in vain');

$node->enqueue(1, q{'SELECT pg_sleep(1000)'}, db => 'shop');
$node->poll_until(
    q{SELECT count(*) > 0 FROM pg_stat_activity WHERE query ~ '^dlq' AND clock_timestamp() > xact_start + '200ms'}
);
succeeds('DROP DATABASE shop');
done_testing();
