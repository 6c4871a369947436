# 40,000 dead letters of three causes, 200 of them payments that may or may not have gone through.
use v5.36;

use Test::More;

use Dlq::HttpRig;
use Dlq::Replay qw(approve_now plan_replay wait_for_cases wait_for_replay);

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);

$node->sql(<<~'SQL');
    CREATE TABLE tax_code (code text PRIMARY KEY);
    INSERT INTO tax_code VALUES ('old');
    CREATE TABLE reserved (n integer);
    CREATE TABLE invoice (n integer, tax text REFERENCES tax_code, total integer CHECK (total > 0));
    CREATE FUNCTION reserve(p jsonb) RETURNS void LANGUAGE sql
        AS $$ INSERT INTO public.reserved VALUES ((p ->> 'n')::integer) $$;
    CREATE FUNCTION invoice(p jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO public.invoice VALUES ((p ->> 'n')::integer, p ->> 'tax', (p ->> 'total')::integer);
    END $$;
    SELECT dlq_define_queue('orders', replay_rate => 1000000);
    SELECT dlq_define_step('orders', 'reserve', handler => 'reserve');
    SELECT dlq_define_step('orders', 'invoice', handler => 'invoice');
    SELECT count(dlq_enqueue('orders', jsonb_build_object('n', n,
        'tax', CASE WHEN n % 4 > 0 THEN 'new' ELSE 'old' END, 'total', n % 4)))
    FROM generate_series(1, 39800) n;
    SQL

# The service takes the first 120 payments and loses its replies. It never sees the other 80.
my $payments = $rig->queue(url => $pay->url('/charges'), policy => { replay_rate => 1_000_000 });
$pay->rules({ fault => 'late_error', times => 120 }, { fault => 'error' });
$rig->enqueue_many($payments, 200);
wait_for_cases($node, $payments, 200);
wait_for_cases($node, 'orders',  39_800);
$pay->rules;

is(
    $node->sql('SELECT error_class, open, unknown_effects FROM dlq.signatures ORDER BY open'),
    "downstream|200|200\nformat|9950|0\nreference|29850|0",
    'three signatures'
);

$node->sql(q{INSERT INTO tax_code VALUES ('new')});
my @replays = split /\n/, plan_replay($node, q{since => now() - interval '1 hour'});
is($node->sql('SELECT jobs, to_replay, to_investigate FROM dlq.replays ORDER BY jobs'),
    "200|0|200\n39800|29850|9950", 'the unfixed cause and the unknown payments are held back');
approve_now($node, $replays[0]);
$node->sql("SELECT dlq_approve($replays[1], 200, start_at => now())");
is(
    wait_for_replay($node, $replays[0], 'state, succeeded, failed, effects_avoided, progress'),
    'finished|29850|0|29850|1.000',
    'the fixed cause replays'
);
is($node->sql(q{SELECT verdict, count(*) FROM dlq.cases WHERE state = 'closed' GROUP BY 1}),
    'converged|29850', 'and converges');
is($node->sql('SELECT count(*), count(DISTINCT n) FROM invoice'), '29850|29850',
    'one invoice each');
is($node->sql('SELECT count(*), count(DISTINCT n) FROM reserved'),
    '39800|39800', 'no step ran twice');
is(wait_for_replay($node, $replays[1]), 'finished|0|0', 'an approval does not lift a doubt');
is($pay->stats->{requests},             200,            'no payment was sent again');

$rig->call('dlq_define_step', queue => $payments, step => 'pay', $rig->probed, probe_delay => '0');
$node->sql(
    "SELECT count(*) FROM dlq.dead_letters d, dlq_reconcile(d.job_id) WHERE queue = '$payments'");
my $rest = approve_now($node, plan_replay($node, "queue => '$payments'"));
is(wait_for_replay($node, $rest), 'finished|80|0',
    'a probe frees the payments that were not taken');

my %charged;
$charged{ $_->{n} }++ for $pay->ledger;
is_deeply(\%charged, { map { $_ => 1 } 1 .. 200 }, 'each payment was taken once');
is($node->sql('SELECT error_class, count(*) FROM dlq.dead_letters GROUP BY 1'),
    'format|9950', 'only the unfixed cause is left');

done_testing();
