# A disk that takes no more, played by a limit on the size of the server's files.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::PaymentService;
use Dlq::Util qw(unprivileged);

my $LIMIT = 2 * 1024 * 1024;
my $pay   = Dlq::PaymentService->start;
my $node  = Dlq::Cluster->new(
    'main',
    initdb => ['--wal-segsize=1'],
    conf   => "dlq.allowed_networks = '127.0.0.1/32'\nautovacuum = off"
)->start;

# For the postmaster and every process that it has or will have.
sub limit_files ($bytes)
{
    my $pids = $node->sql('SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()');
    system unprivileged('prlimit', "--pid=$_", "--fsize=$bytes:") for $node->pid, split /\n/, $pids;
    return;
}

$node->sql(<<~'SQL', vars => { url => $pay->url('/charges') });
    CREATE TABLE booked (n integer);
    CREATE FUNCTION book(jsonb) RETURNS void LANGUAGE sql AS $$
        INSERT INTO booked VALUES (($1 ->> 'n')::integer) $$;
    CREATE FUNCTION bulky(n integer) RETURNS jsonb LANGUAGE sql AS $$
        SELECT jsonb_build_object('n', n, 'filling', repeat('x', 1500)) $$;
    SELECT dlq_define_queue('books', handler => 'book', backoff => '100ms', backoff_factor => 1);
    -- A disk that is really full gives 53100, which has this class.
    SELECT dlq_define_error('books', code => 'XX000', error_class => 'quota', max_attempts => 1000);
    SELECT dlq_define_queue('charges', url => :'url');
    SELECT dlq_define_step('charges', 'main', body => '{"n": "{$.n}"}');
    SELECT dlq_pause('books'), dlq_pause('charges');
    SQL
limit_files($LIMIT);

my $refusal = $node->try_sql(<<~'SQL');
    DO $$ BEGIN
        FOR n IN 1..10000 LOOP
            PERFORM dlq_enqueue('books', bulky(n), key => n::text);
            COMMIT;
        END LOOP;
    END $$
    SQL
like($refusal->{err}, qr/could not extend file/, 'an enqueue that finds no room fails');
my $jobs = $node->sql('SELECT count(*) FROM dlq.jobs');
is($node->sql('SELECT count(*) FROM dlq.key'), $jobs, 'and leaves no key behind');

# Those jobs fill dlq.completed as they finish, so the next find no room to record their end.
limit_files('unlimited');
$node->sql(q{SELECT dlq_resume('books')});
$node->poll_until('SELECT count(*) FROM dlq.outbox', '0');
$node->sql(<<~"SQL");
    VACUUM FULL dlq.outbox, dlq.completed;
    SELECT dlq_pause('books');
    SELECT dlq_enqueue('books', bulky($jobs + n)), dlq_enqueue('charges', bulky(n))
    FROM generate_series(1, 20) n;
    SQL
limit_files($node->sql(q{SELECT pg_relation_size('dlq.completed')}));
my $offset = $node->log_size;
$node->sql(q{SELECT dlq_resume('books'), dlq_resume('charges')});
$node->wait_for_log(qr/(?:dlq dispatcher: WARNING: +could not extend file.*){2}/s, $offset);
$node->poll_until(q{SELECT max(attempt) > 1 FROM dlq.attempts WHERE error ~ 'could not extend'});
cmp_ok(scalar $pay->ledger, '>', 0, 'calls were made, and their outcomes cannot be stored');

limit_files('unlimited');
$node->poll_until('SELECT count(*) FROM dlq.outbox', '0');
is(
    $node->sql('SELECT count(*), count(DISTINCT n) FROM booked'),
    join(q{|}, ($jobs + 20) x 2),
    'with room again, each SQL step has run once'
);
is($node->sql(q{SELECT state, count(*) FROM dlq.jobs WHERE queue = 'charges' GROUP BY 1}),
    'done|20', 'each call is recorded');
is(scalar $pay->ledger, 20, 'and was made once');
unlike($node->log_text, qr/PANIC|terminated by signal/, 'the server never went down');

done_testing();
