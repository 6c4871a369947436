# Replays against a payment service: divergences, a slow destination and compensation.
use v5.36;

use Test::More;

use Dlq::HttpRig;
use Dlq::Replay qw(approve_now open_shop plan_replay replay_of wait_for_cases wait_for_replay);

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);
open_shop($node);

# Orders that were reserved in SQL, charged over HTTP, and refused their invoice.
sub charged_cohort ($queue, $count)
{
    $rig->call('dlq_define_queue', queue => $queue, replay_rate => 1_000_000);
    my @step = ('dlq_define_step', queue => $queue);
    $rig->call(@step, step => 'reserve', handler => 'step', compensate => 'undo');
    $rig->call(
        @step,
        step            => 'charge',
        url             => $pay->url("/$queue"),
        probe_url       => $pay->url("/$queue?key={effect_key}"),
        match           => { n => '$.n' },
        compensate_url  => $pay->url('/refunds'),
        compensate_body => { charge => '{results.charge.id}' }
    );
    $rig->call(@step, step => 'invoice', handler => 'invoice');
    $node->sql(<<~"SQL");
        SELECT count(dlq_enqueue('$queue', jsonb_build_object('n', n, 'tax', '$queue')))
        FROM generate_series(1, $count) n
        SQL
    wait_for_cases($node, $queue, $count);
    $node->sql("INSERT INTO tax_code VALUES ('$queue')");
    return "queue => '$queue'";
}

for my $fault ([doubled => [{ n => 1 }, { n => 1 }]], [different => [{ n => 999 }]])
{
    my ($queue, $records) = @{$fault};
    subtest "a $queue record" => sub {
        my $id =
          plan_replay($node, charged_cohort($queue, 100) . ', canary => 0, max_error_rate => 1');
        $pay->rules({ method => 'GET', path => "/$queue", times => 1, json => $records });
        approve_now($node, $id);

        is(wait_for_replay($node, $id), 'stopped|0|1', 'stops the replay');
        like(replay_of($node, $id, 'stop_reason'), qr/^divergence/, 'which says why');
        is(
            $node->sql(
                "SELECT state, count(*) FROM dlq.dead_letters WHERE queue = '$queue' GROUP BY 1 ORDER BY 1"
            ),
            "divergent|1\nopen|99",
            'the case is divergent, and the rest untouched'
        );
        ok($node->wait_for_log(qr/replay $id of queue .* stopped: divergence/),
            'an alert is raised');

        my $again = approve_now($node, plan_replay($node, "queue => '$queue'"));
        is(wait_for_replay($node, $again, 'state, succeeded, to_investigate'),
            'finished|99|1', 'a new replay leaves it to a person');
        is(scalar $pay->ledger($queue), 100, 'no order was charged again');
        is(
            $node->sql(
                "SELECT to_compensate
                FROM dlq_replay(queue => '$queue', action => 'compensate', steps => '{charge}')"
            ),
            $queue eq 'different' ? 1 : 0,
            'one refund can put a different record right, but not a doubled one'
        );
    };
}

subtest 'compensation' => sub {
    my $cohort = charged_cohort('withdrawn', 20) . q{, action => 'compensate'};
    my $id     = plan_replay($node, "$cohort, canary => 1");
    $node->sql('TRUNCATE done');
    like(
        $node->try_sql("SELECT dlq_approve($id, 20)")->{err},
        qr/accept => '\{charge\}'/,
        'a refund must be accepted'
    );

    $pay->rules({ fault => 'lost_reply', path => '/refunds', times => 1 });
    is(wait_for_replay($node, approve_now($node, $id)), 'stopped|0|1', 'a lost reply stops it');
    $id = approve_now($node, plan_replay($node, $cohort));
    is(wait_for_replay($node, $id, 'succeeded, to_investigate'), '19|1', 'that refund is in doubt');

    $node->sql(
        q{SELECT dlq_set_effect(job_id, 'charge', 'done', 'the refund is on the statement')
        FROM dlq.dead_letters WHERE queue = 'withdrawn'}
    );
    wait_for_replay($node, approve_now($node, plan_replay($node, $cohort)));
    is_deeply(
        [sort map { $_->{charge} } $pay->ledger('refunds')],
        [sort map { $_->{id} } $pay->ledger('withdrawn')],
        'one refund for each charge'
    );
    is($node->sql('SELECT * FROM effects'), 'undo reserve|20|20', 'and the stock is released');
    is(
        $node->sql(q{SELECT verdict, count(*) FROM dlq.cases WHERE queue = 'withdrawn' GROUP BY 1}),
        'compensated|20', 'the cases close'
    );
};

subtest 'a destination that slows down' => sub {
    my $queue = $rig->queue(url => $pay->url('/slowing'), policy => { replay_rate => 1_000_000 });
    $pay->rules({ status => 401 });
    $rig->enqueue_many($queue, 600);
    wait_for_cases($node, $queue, 600);

    $pay->rules({ status => 200, times => 20 }, { status => 200, delay => 1 });
    my $id = approve_now($node, plan_replay($node, "queue => '$queue'"));
    $node->poll_until("SELECT succeeded >= 40 FROM dlq.replays WHERE replay_id = $id");
    cmp_ok(replay_of($node, $id, 'wave'), '<', 24, 'gets smaller waves');
    $pay->rules;
    is(wait_for_replay($node, $id), 'finished|600|0', 'and the rest when it recovers');
};

done_testing();
