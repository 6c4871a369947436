# A handler that hangs or kills its backend is quarantined. Its neighbours finish, unblamed.
use v5.36;
use Test::More;
use Dlq::Util qw(wait_until);
use Dlq::Work;

my $node = Dlq::Work->new->start->set_up;
$node->sql(<<~'SQL');
    CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        LOOP
            BEGIN
                PERFORM pg_sleep(1000);
            EXCEPTION WHEN query_canceled THEN
            END;
        END LOOP;
    END $$;
    SQL

sub with_bad_job ($statement)
{
    return $node->enqueue(600, q{CASE n WHEN 500 THEN :'bad' END}, vars => { bad => $statement });
}

sub only_it_failed ($name, @failures)
{
    $node->wrote_once(599, "$name: its neighbours wrote once");
    is($node->failures, join(', ', map { "500 $_" } @failures), "$name: it alone is charged");
    return is($node->sql(<<~'SQL'), $failures[-1] =~ s/ .*//r, "$name: it is in quarantine");
        SELECT error_class FROM dlq.dead_letters, dlq_resolve(job_id, 'seen')
        SQL
}

with_bad_job('SELECT pg_terminate_backend(pg_backend_pid())');
only_it_failed('terminating itself', ('crash') x 3);
unlike($node->log_text, qr/terminating any other active/, 'the server stayed up');

# As the kernel kills a process that takes too much memory. The server restarts each time, which
# also ends a job of another queue that lasts until the bad one is given up.
$node->sql(<<~'SQL');
    CREATE FUNCTION outlast(jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        WHILE NOT EXISTS (SELECT FROM dlq.quarantine WHERE closed_at IS NULL) LOOP
            PERFORM pg_sleep(0.02);
        END LOOP;
    END $$;
    SELECT dlq_define_queue('long', handler => 'outlast', timeout => '1h'), dlq_enqueue('long', '{}');
    SQL
$node->poll_until(q{SELECT count(*) FROM pg_stat_activity WHERE query ~ '^dlq: queue long'}, 1);
with_bad_job(
    q{DO $$ BEGIN RAISE WARNING 'kill %', pg_backend_pid(); PERFORM pg_sleep(1000); END $$});
my %killed;
wait_until(
    'the job to be given up',
    sub {
        kill 'KILL', grep { !$killed{$_}++ } $node->log_text =~ /WARNING:  kill (\d+)/g;
        return $node->try_sql('SELECT count(*) FROM dlq.dead_letters')->{out} eq '1';
    }
);
$node->poll_until(q{SELECT state FROM dlq.jobs WHERE queue = 'long'}, 'done');
only_it_failed('SIGKILL', ('crash') x 3);

$node->sql(q{SELECT dlq_define_queue('work', timeout => '500ms', max_attempts => 1)});
with_bad_job('SELECT stubborn()');
only_it_failed('catching every cancel', 'timeout 57014');

with_bad_job(q{DO 'BEGIN PERFORM pg_sleep(1000); EXCEPTION WHEN query_canceled THEN END'});
only_it_failed('catching one cancel', 'timeout 57014');

$node->sql(q{SELECT dlq_define_queue('work', max_attempts => 2)});
with_bad_job('SET statement_timeout = 0; SELECT pg_sleep(1000)');
only_it_failed('running past its timeout', ('timeout 57014') x 2);

$node->sql(q{SELECT dlq_define_queue('work', reset => '{timeout}')});
with_bad_job('SELECT pg_sleep(0.3)')->wrote_once(600, 'a slow job within its timeout finishes');
is($node->failures, q{}, 'with no attempt spent');

# Stuck jobs of one queue leave a runner for the others.
my $app = $node->session;
$app->sql('SELECT pg_advisory_lock(1)');
$node->enqueue(10, q{'SELECT pg_advisory_xact_lock_shared(1)'});
$node->poll_until(
    q{SELECT count(*) >= 3 FROM pg_locks WHERE objid = 1 AND objsubid = 1 AND NOT granted});
$node->sql(
    q{SELECT dlq_define_queue('quick', handler => 'work'), dlq_enqueue('quick', '{"n": 0}')});
ok($node->poll_until('SELECT n FROM done', '0', timeout => 25), 'a stuck queue holds up no other');
$app->quit;
$node->wrote_once(11, 'and goes on when it can');
done_testing();
