# kill -9 of the server and of workers during 100,000 jobs: each committed job writes exactly once.
use v5.36;
use Test::More;
use Dlq::Util qw(wait_until);
use Dlq::Work;

my $node = Dlq::Work->new->start->set_up;
$node->sql(<<~'SQL');
    CREATE TABLE orders (n serial);
    CREATE TABLE shipped (n integer, packed integer);
    GRANT ALL ON shipped TO app;
    CREATE FUNCTION pack(payload jsonb) RETURNS integer LANGUAGE sql RETURN (payload -> 'n')::integer;
    CREATE FUNCTION ship(job dlq.job) RETURNS void LANGUAGE sql AS $$
        INSERT INTO shipped VALUES ((job.payload -> 'n')::integer, (job.results -> 'pack')::integer) $$;
    SELECT dlq_define_step('work', 'pack', handler => 'pack', after => 'main');
    SELECT dlq_define_step('work', 'ship', handler => 'ship');
    SQL

my $PLACE = <<~'SQL';
    WITH placed AS (INSERT INTO orders SELECT FROM generate_series(1, 12500) RETURNING n)
    SELECT count(dlq_enqueue('work', jsonb_build_object('n', n), key => n::text)) FROM placed;
    SQL

# A new definition gives the dispatcher work too.
sub pid_of ($type)
{
    $node->sql(q{SELECT dlq_define_queue('work', contact => now()::text)}) if $type eq 'dispatcher';
    return wait_until("a $type", sub { ($node->pids($type))[0] });
}

my $interrupted = 0;
for my $victim ((qw(server runner dispatcher launcher)) x 2)
{
    # One more transaction is open when the blow comes.
    my $open = $node->session;
    $open->sql(q{BEGIN; SELECT dlq_enqueue('work', '{"n": -1}')});
    $node->sql($PLACE);
    $node->poll_until('SELECT (SELECT count(*) FROM done) > count(*) - 12000 FROM orders');
    $interrupted++ if $node->sql('SELECT EXISTS (SELECT FROM dlq.outbox)') eq 't';

    my $offset = $node->log_size;
    if   ($victim eq 'server') { $node->kill9->start }
    else                       { kill 'KILL', pid_of($victim) }
    $node->wait_for_log(qr/ready to accept connections/, $offset);
}
cmp_ok($interrupted, '>', 0, 'work was interrupted');

is(
    $node->drain->sql(
        <<~'SQL'), '100000|100000|100000', 'each order shipped once, with its own result');
    SELECT count(*), count(DISTINCT n), count(*) FILTER (WHERE packed = o.n)
    FROM shipped FULL JOIN orders o USING (n)
    SQL
$node->wrote_once(100_000, 'and its first step wrote once');
is($node->sql('SELECT state, count(*) FROM dlq.jobs GROUP BY 1'), 'done|100000', 'all are done');
done_testing();
