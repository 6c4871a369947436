# Jobs run after their commit, in whatever order and way it comes, and enqueues harm no one.
use v5.36;
use Test::More;
use Dlq::Work;

my $node = Dlq::Work->new('main', conf => 'max_prepared_transactions = 2')->start->set_up;
my $app  = $node->session;
sub enqueue ($n, $more = q{}) { return qq{SELECT dlq_enqueue('work', '{"n": $n}' $more);} }

sub ran ($numbers, $name)
{
    return ok($node->poll_until(q{SELECT string_agg(n::text, ' ' ORDER BY n) FROM done}, $numbers),
        $name);
}

$app->sql('BEGIN;' . enqueue(1));
$node->sql(enqueue(2));
ran('2', 'a job does not run before its commit');
$app->sql('COMMIT');
ran('1 2', 'the earlier of two enqueues runs although it commits last');

$node->sql('BEGIN;' . enqueue(3) . q{PREPARE TRANSACTION 'three';} . enqueue(4));
ran('1 2 4', 'a prepared job waits');
$node->sql(q{COMMIT PREPARED 'three'});
ran('1 2 3 4', 'until COMMIT PREPARED');

$node->sql('BEGIN;' . enqueue(5) . q{PREPARE TRANSACTION 'five'});
$node->restart->sql(enqueue(6));
ran('1 2 3 4 6', 'it waits through a restart');
$node->sql(
    q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'dlq runner'});
$node->sql(q{COMMIT PREPARED 'five'});
$node->wrote_once(6, 'and runs after it');

$app = $node->session;
$node->configure('dlq.enabled' => 'off')->sql(enqueue(1) . enqueue(2));
$app->sql('BEGIN; SELECT dlq_cancel(job_id) FROM dlq.outbox WHERE payload = \'{"n": 1}\'');
$node->configure('dlq.enabled' => 'on');
ran('2', 'a job that is being cancelled holds up no other');
$app->sql('ROLLBACK');
$node->wrote_once(2, 'and runs if the cancel rolls back');

$node->sql('CREATE TABLE times (n serial, at timestamptz); GRANT ALL ON times, times_n_seq TO app');
my $due = $node->sql(<<~'SQL');
    SELECT now() + '300ms' FROM dlq_enqueue('work', run_at => now() + '300ms',
        payload => '{"n": 1, "sql": "INSERT INTO times (at) VALUES (clock_timestamp())"}')
    SQL
$node->wrote_once(1, 'a scheduled job runs by itself');
is($node->sql("SELECT at >= '$due' FROM times"), 't', 'and not early');

$node->sql(q{SELECT dlq_define_queue('work', backoff => '100ms', jitter => 0, max_attempts => 3)});
$node->enqueue(1, q{$$SELECT dlq_raise('quota', 'busy')$$})->drain;
is($node->sql(<<~'SQL'), '1 2t 3t', 'a retry runs by itself, and not before its delay');
    SELECT string_agg(concat(attempt, waited), ' ' ORDER BY attempt)
    FROM (SELECT attempt, started_at - lag(started_at) OVER (ORDER BY attempt)
                          >= interval '50ms' * 2 ^ (attempt - 1) AS waited FROM dlq.attempts) a
    SQL

$node->sql(<<~'SQL');
    CREATE TABLE orders (n integer);
    CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM dlq_enqueue('work', to_jsonb(NEW)); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON orders INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION announce();
    DO $$ BEGIN
        FOR n IN 1..10 LOOP
            INSERT INTO orders VALUES (n);
            IF n % 2 = 0 THEN COMMIT; ELSE ROLLBACK; END IF;
        END LOOP;
    END $$;
    SQL
$node->wrote_once(5, 'a trigger may enqueue as a procedure commits');

$node->configure('dlq.max_workers' => 1)->restart->sql(<<~'SQL');
    TRUNCATE times;
    SELECT dlq_enqueue('work', priority => n % 20 - 10, payload => jsonb_build_object(
        'n', n, 'sql', format('INSERT INTO times VALUES (%s, clock_timestamp())', n)))
    FROM generate_series(1, 200) n
    SQL
$node->wrote_once(200, 'jobs of 20 priorities run');
is(
    $node->sql('SELECT array_agg(n ORDER BY at) = array_agg(n ORDER BY n % 20 DESC, n) FROM times'),
    't', 'the highest first, and equals in order'
);
$node->configure('dlq.max_workers' => 4);

my $multixacts = 'CHECKPOINT; SELECT next_multixact_id FROM pg_control_checkpoint()';
my $before     = $node->sql($multixacts);
is($node->sql(<<~'SQL'), '10000|1|1', '10,000 keyed enqueues take one transaction id');
    BEGIN;
    SELECT count(dlq_enqueue('work', jsonb_build_object('n', n), key => n::text))
    FROM generate_series(1, 10000) n \gset
    SELECT :count, (SELECT count(DISTINCT xmin::text) FROM dlq.outbox),
           (SELECT count(DISTINCT xmin::text) FROM dlq.key);
    COMMIT;
    SQL
$node->wrote_once(10_000, 'and all run');

# PREPARE TRANSACTION refuses a transaction that has notified, so none waits for the notify lock.
ok(
    $node->try_sql('BEGIN;' . enqueue(1) . q{PREPARE TRANSACTION 'x'; ROLLBACK PREPARED 'x'})->{ok},
    'an enqueue does not notify'
);

$node->sql('CREATE SEQUENCE numbers');
$node->pgbench(<<~'SQL', qw(--client=64 --transactions=20));
    BEGIN;
    SELECT dlq_enqueue('work', jsonb_build_object('n', n), key => 'producer ' || n) FROM nextval('numbers') n;
    SELECT dlq_enqueue('work', '{"n": 1}', key => '1'), pg_sleep(random() / 100);
    COMMIT;
    SQL
$node->wrote_once(1280, '64 overlapping producers lose nothing');
is($node->sql($multixacts), $before, 'and no multixact was made');

# Index entries read stand for time here: a claim must not wade through the dead ones.
my $round = ($ENV{DLQ_LARGE} ? 1_000_000 : 30_000) / 5;
$app = $node->session;
$app->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM done');
for my $i (1 .. 5)
{
    $node->enqueue($round)->wrote_once($round, "round $i under an old snapshot");
}
$node->restart;
my $read =
  $node->sql(q{SELECT idx_tup_read FROM pg_stat_all_indexes WHERE indexrelname = 'outbox_due'});
cmp_ok($read, '<', 10 * 5 * $round, 'claims read a few index entries for each job');
$node->sql(<<~'SQL');
    CREATE FUNCTION enqueue_again(job dlq.job) RETURNS boolean LANGUAGE sql
    RETURN dlq_enqueue(job.queue, job.payload, key => job.key, run_at => now() + '1h') = job.job_id;
    SELECT dlq_define_queue('brief', handler => 'enqueue_again', keep_keys => '0');
    SELECT dlq_enqueue('brief', '1', key => 'k');
    SQL
$node->poll_until(q{SELECT count(*) = 1 FROM dlq.effects WHERE queue = 'brief'});
is($node->sql(q{SELECT result FROM dlq.effects WHERE queue = 'brief'}),
    'true', 'a key lives while its job runs, however old the job is');

done_testing();
