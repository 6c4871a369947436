# Each limit is exact, and what is far past it is refused by a backend with little memory to spare.
use v5.36;
use Test::More;
use Dlq::Cluster;
use Dlq::Util qw(run_ok slurp unprivileged);

my $MIB  = 1024 * 1024;
my $node = Dlq::Cluster->new('main', conf => 'dlq.enabled = off')->start;

# A JSON string takes 8 bytes more than its length, and an object with one short key 13 more.
$node->sql(<<~'SQL');
    CREATE FUNCTION json_of(bytes integer) RETURNS jsonb LANGUAGE sql
        RETURN to_jsonb(repeat('x', bytes - 8));
    CREATE FUNCTION object_of(bytes integer) RETURNS jsonb LANGUAGE sql
        RETURN jsonb_build_object('a', repeat('x', bytes - 13));
    CREATE TABLE huge AS SELECT object_of(100000000) AS document, repeat('x', 100000000) AS words;

    SELECT dlq_define_queue(queue) FROM unnest('{open,pulled,long}'::text[]) queue;
    SELECT dlq_define_step('long', 'step ' || n) FROM generate_series(1, 64) n;
    SELECT dlq_enqueue_batch('pulled', '[1, 2]');
    CREATE TABLE held AS SELECT * FROM dlq_claim('pulled', 2, '1h');
    SELECT dlq_fail(lease, 'timeout', 'no reply') FROM held WHERE payload = '1';
    CREATE VIEW given AS
        SELECT huge.*, dead.job_id, live.lease FROM huge, held dead, held live
        WHERE dead.payload = '1' AND live.payload = '2';
    SELECT dlq_once('scope', 'key');
    SQL

# A backend that may allocate only this much more. The sanitizers' own memory allows no such cap.
sub capped_session ($bytes)
{
    my $session = $node->session;
    $session->sql('SET jit = off; SELECT count(*) FROM dlq.jobs');
    return $session if $ENV{DLQ_SANITIZED};
    my ($used) = slurp('/proc/' . $session->pid . '/status') =~ /^VmData:\s*(\d+)/m;
    run_ok([unprivileged('prlimit', '--pid', $session->pid, '--data=' . ($used * 1024 + $bytes))]);
    return $session;
}

sub outcome ($session, $call) { return $session->try_sql("SELECT $call FROM given")->{sqlstate} }

my $session = capped_session(40 * $MIB);
SKIP:
{
    skip 'no memory cap under the sanitizers', 1 if $ENV{DLQ_SANITIZED};
    is(outcome($session, q{document ? 'a'}), '53200', 'the cap has no room for the huge values');
}

is(outcome($session, $_), '54000', $_) for split /\n/, <<~'SQL';
    dlq_enqueue('open', document)
    dlq_enqueue('open', '{}', headers => document)
    dlq_enqueue('open', '{}', key => words)
    dlq_enqueue('open', '{}', ordering_key => words)
    dlq_schedule('nightly', '0 0 * * *', 'open', document)
    dlq_once(words, 'key')
    dlq_once('scope', words)
    dlq_once('scope', 'other', document)
    dlq_once_set_result('scope', 'key', document)
    dlq_complete(lease, document)
    dlq_correct(job_id, 'why', patch => document)
    dlq_correct(job_id, 'why', payload => document)
    dlq_set_effect(job_id, 'main', 'done', 'why', document)
    dlq_define_step('long', 'step 65')
    dlq_replay(job_ids => array_fill(job_id, '{1000001}'), reason => 'why')
    dlq_replay(queue => 'pulled', max_jobs => 1000001, reason => 'why')
    SQL
is($node->sql(q{SELECT count(*) FROM dlq.jobs WHERE queue = 'open'}), 0, 'nothing was enqueued');

$session = capped_session(256 * $MIB);
my %limits = (
    q{dlq_enqueue('open', json_of(%d))}                             => 16 * $MIB,
    q{dlq_enqueue_batch('open', jsonb_build_array(1, json_of(%d)))} => 16 * $MIB,
    q{dlq_enqueue('open', '{}', headers => object_of(%d))}          => 64 * 1024,
    q{dlq_enqueue('open', '{}', key => repeat('x', %d))}            => 1024,
    q{dlq_enqueue_batch('open', '[{}]', ARRAY[repeat('y', %d)])}    => 1024,
    q{dlq_enqueue('open', '{}', ordering_key => repeat('x', %d))}   => 1024,
);
for my $call (sort keys %limits)
{
    my ($within, $past) = map { sprintf $call, $limits{$call} + $_ } 0, 1;
    is(outcome($session, $past),   '54000', "$past is refused");
    is(outcome($session, $within), '00000', 'and one byte less is taken');
}
is($node->sql(q{SELECT count(*) FROM dlq.jobs WHERE queue = 'open'}),
    7, 'a refused batch leaves none of its jobs');

is(outcome($session, q{dlq_fail(lease, 'bug', repeat('word ', 4000000))}),
    '00000', 'a long error text is not refused');
cmp_ok($node->sql('SELECT max(length(error)) FROM dlq.attempts'), '<', 20_000, 'but cut');
done_testing();
