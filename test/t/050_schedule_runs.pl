# Schedules with a real clock: one run a slot, one run after downtime, and none in a copy.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node = Dlq::Cluster->new->start;
$node->sql(<<~'SQL');
    CREATE TABLE runs (schedule text, slot timestamptz, payload jsonb, at timestamptz);
    CREATE FUNCTION note(job dlq.job) RETURNS void LANGUAGE sql AS $$
        INSERT INTO public.runs VALUES (job.headers ->> 'schedule',
            (job.headers ->> 'scheduled_for')::timestamptz, job.payload, job.enqueued_at) $$;
    SELECT dlq_define_queue('timed', handler => 'note');
    SELECT dlq_schedule('tick', '1 second', 'timed', '{"n": 1}');
    SQL

sub runs_of ($name) { return "SELECT count(*) FROM runs WHERE schedule = '$name'" }

sub wait_for_ticks ($count)
{
    my $before = $node->sql(runs_of('tick'));
    return $node->poll_until('SELECT (' . runs_of('tick') . ") >= $before + $count");
}

wait_for_ticks(2);
$node->kill9->start;
wait_for_ticks(2);
is($node->sql(<<~'SQL'), 't|t|t', 'each slot ran once, never early, across a crash');
    SELECT count(*) = count(DISTINCT slot), bool_and(at >= slot), bool_and(payload = '{"n": 1}')
    FROM runs
    SQL

# Another schedule goes on while a transaction has this one.
$node->sql(q{SELECT dlq_schedule('busy', '1 second', 'timed')});
my $session = $node->session;
$session->sql(q{BEGIN; SELECT dlq_unschedule('busy')});
ok(wait_for_ticks(2), 'a locked schedule holds up no other');
$session->sql(q{SELECT dlq_unschedule('tick'); ROLLBACK});
my $busy = $node->sql(runs_of('busy'));
ok($node->poll_until('SELECT (' . runs_of('busy') . ") > $busy"), 'and goes on after the rollback');
$session->quit;
$node->sql(q{SELECT dlq_unschedule('busy'), dlq_unschedule('tick')});

# A day's downtime: the next runs of 120 schedules are a day old when the server starts.
$node->sql(<<~'SQL');
    SELECT dlq_schedule('missed ' || n, format('%s * * * *',
        (extract(minute FROM now())::int + 30) % 60), 'timed') FROM generate_series(1, 120) n;
    SELECT dlq_schedule('lost zone', '@yearly', 'timed');
    UPDATE dlq.schedule SET next_run_at = now() - interval '1 day';
    UPDATE dlq.schedule SET timezone = 'Atlantis/Capital' WHERE name = 'lost zone';
    SQL
$node->restart;
$node->poll_until(<<~'SQL');
    SELECT NOT EXISTS (SELECT FROM dlq.schedules WHERE next_run_at < now())
       AND NOT EXISTS (SELECT FROM dlq.jobs WHERE state <> 'done')
    SQL
is($node->sql(q{SELECT count(*), count(DISTINCT schedule) FROM runs WHERE schedule ^@ 'missed'}),
    '120|120', 'one run each makes up for a day of missed slots');
like(
    $node->sql(q{SELECT detail FROM dlq_health() WHERE name = 'schedules'}),
    qr/"lost zone" has stopped/,
    'a zone that the server lacks stops one schedule, and is reported'
);

# In a copy, a canary queue that was defined there shows that the dispatcher has had its turns.
$node->sql(q{SELECT dlq_unschedule(name) FROM dlq.schedules});
$node->sql(q{SELECT dlq_schedule('tick', '1 second', 'timed')});
$node->sql('CREATE DATABASE copy TEMPLATE postgres', db => 'template1');
my $last_run = q{SELECT last_run_at FROM dlq.schedules WHERE name = 'tick'};
my $copied   = $node->sql($last_run, db => 'copy');
$node->sql(q{SELECT dlq_define_queue('new'); SELECT dlq_schedule('new', '1 second', 'new')},
    db => 'copy');
$node->poll_until(q{SELECT count(*) >= 2 FROM dlq.jobs WHERE queue = 'new'}, 't', db => 'copy');
is($node->sql($last_run, db => 'copy'), $copied, 'a copied queue enqueues nothing');
$node->sql(q{SELECT dlq_resume('timed')}, db => 'copy');
ok($node->poll_until("SELECT ($last_run)::text <> '$copied'", 't', db => 'copy'),
    'until it is resumed');

done_testing();
