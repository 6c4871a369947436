# A short torture run keeps every promise, and its checker sees each one when it is broken.
use v5.36;
use lib 'test/torture';
use Test::More;
use Torture::Run;

my $run = Torture::Run->new(seed => 1, jobs => 4000, kills => 10);
$run->torture;
my $figures = $run->judge;

is($figures->{jobs}, 4000, 'every job was placed');
ok($figures->{$_}, "the run had $_")
  for 'effects: undo', 'cases closed: converged', 'cases closed: compensated',
  'decisions: set_effect', 'decisions: correct', 'failed attempts: crash';

# Each job below meets one fault that dlq must never have, made by tampering with its tables.
my $node = $run->node;
$node->sql(<<~'SQL');
    CREATE FUNCTION victim(n integer, queue text, more jsonb DEFAULT '{}') RETURNS void
    LANGUAGE sql AS $$
        INSERT INTO placed
        SELECT n, 0, queue, dlq_enqueue(queue, payload), payload
        FROM (SELECT jsonb_build_object('n', n, 'book', 'job-' || n) || more) p (payload) $$;
    CREATE FUNCTION job(integer) RETURNS uuid LANGUAGE sql STABLE
        RETURN (SELECT job_id FROM placed WHERE n = $1);
    SQL

sub wait_for_victims ()
{
    return $node->poll_until('SELECT count(*) FROM dlq.outbox', 0);
}

$run->destination->rules({ fault => 'late_error', method => 'POST', times => 1 });
$node->sql(<<~'SQL');
    BEGIN;
    SELECT victim(9001, 'bulk');
    DELETE FROM dlq.outbox WHERE job_id = job(9001);

    -- The handler's write commits, but the record that it is done does not.
    SELECT victim(9002, 'bulk');
    CREATE TEMP TABLE unfinished AS SELECT * FROM dlq.outbox WHERE job_id = job(9002);
    SELECT dlq_run('bulk');
    DELETE FROM dlq.completed WHERE job_id = job(9002);
    INSERT INTO dlq.outbox TABLE unfinished;

    -- These two share an ordering key that dlq is not told about, and come in the wrong order.
    SELECT victim(9007, 'accounts', '{"lane": "shared"}');
    SELECT dlq_run('accounts');
    SELECT victim(9000, 'accounts', '{"lane": "shared"}');

    SELECT victim(9003, 'accounts', '{"fate": "broken", "at": "credit"}');
    SELECT victim(9004, 'hooks');
    SELECT victim(9005, 'bulk');
    SELECT victim(9006, 'bulk', '{"fate": "broken", "at": "post"}');
    COMMIT;
    SQL
wait_for_victims();
$node->sql(<<~'SQL');
    -- A replay forgets a step that is done, and another takes an unknown effect for absent.
    UPDATE dlq.quarantine SET unknown_effects = 0, progress = (
        SELECT jsonb_agg(jsonb_build_object('step', step, 'state', 'absent')) FROM effects_of(job_id))
    WHERE job_id IN (job(9003), job(9004));
    INSERT INTO fixed VALUES (job(9003));
    SELECT dlq_replay(job(9003), 'tampered'), dlq_replay(job(9004), 'tampered');

    UPDATE dlq.completed SET payload = payload || '{"amount": 1}' WHERE job_id = job(9005);
    UPDATE dlq.quarantine SET state = 'closed', closed_at = now(), verdict = 'converged'
    WHERE job_id = job(9006);
    SQL
wait_for_victims();

my %blamed;
$blamed{ $_->{n} }{ $_->{promise} } = 1 for $run->violations;

sub blamed ($n) { return join q{ }, sort keys %{ delete $blamed{$n} // {} } }

is(blamed(9001), 1, 'the checker sees a lost job');
is(blamed(9002), 2, 'a write that committed without its record');
is(blamed(9003), 3, 'a done step that ran again');
is(blamed(9004), 4, 'an unknown effect that was sent again');
is(blamed(9005), 5, 'a message that changed');
is(blamed(9006), 5, 'a case that closed with no evidence');
is(blamed(9007), 0, 'and a job that ran before the one ahead of it');
is_deeply(\%blamed, {}, 'it blames no other job');
done_testing();
