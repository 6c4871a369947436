# HTTP probes settle an unknown effect only on a clear answer; an undo is a call of its own.
use v5.36;

use JSON::PP qw(decode_json);
use Test::More;

use Dlq::HttpRig;

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);

my $LOST    = { method => 'POST', fault => 'lost_reply', times => 1 };
my $DROPPED = { method => 'POST', fault => 'reset',      times => 1 };
my $DOUBT   = 'quarantined unknown after 1';

sub outcome (@run)
{
    my $run = $rig->run(@run);
    return "$run->{state} $run->{effect} after $run->{sent}";
}

sub answer (%reply) { return { method => 'GET', %reply } }

subtest 'a probe decides' => sub {
    my $queue = $rig->queue(
        $rig->probed,
        match   => { amount      => '$.amount' },
        headers => { 'X-Account' => 'a1', 'Idempotency-Key' => '{effect_key}' }
    );
    my $run = $rig->run($queue, [$LOST]);
    my ($post, $probe) = @{ $run->{requests} };
    is("$run->{summary} $run->{sent}", 'done done 1', 'a lost reply: found, and not sent again');
    is($probe->{target}, "/charges?key=$post->{headers}{'idempotency-key'}", 'by its key');
    is($probe->{headers}{'x-account'}, 'a1', "with the step's headers");
    ok(!$probe->{headers}{'idempotency-key'}, 'but not as a repeat of the call');
    is($node->sql("SELECT verdict FROM dlq_reconcile('$run->{job}')"), 'converged', 'it converges');

    is(outcome($queue, [$DROPPED]), 'done done after 2', 'a lost request: sent again');
    like(
        outcome($queue, [$LOST, answer(json => [{ amount => 99 }])]),
        qr/^quarantined .* after 1/,
        'a different record is neither'
    );
    like(
        outcome($queue, [$LOST, answer(json => [({ amount => 100 }) x 2])]),
        qr/^quarantined .* after 1/,
        'nor are two'
    );
};

subtest 'anything else is no answer' => sub {
    my $queue = $rig->queue($rig->probed);
    my %reply = (
        'an envelope'   => { json   => { data => [] } },
        'a 404'         => { status => 404 },
        'a 500'         => { status => 500, json => [] },
        'an empty body' => { body   => q{} },
        'a null record' => { json   => [undef] },
        'a cut reply'   => { body   => '[]' . q{ } x 70_000 },
        'a broken one'  => { body   => '[]' . q{ } x 200, sent => 150, end => 'close' },
    );
    is(outcome($queue, [$LOST, answer(%{ $reply{$_} })]), $DOUBT, $_) for sort keys %reply;
};

subtest 'a probe honours Retry-After' => sub {
    $pay->rules($LOST, answer(status => 429, headers => { 'Retry-After' => 1800 }));
    my $job = $rig->enqueue($rig->queue($rig->probed));
    $node->poll_until("SELECT count(*) FROM dlq.attempts WHERE job_id = '$job'", 2);
    is($node->sql("SELECT run_at > now() + '25 min' FROM dlq.jobs WHERE job_id = '$job'"),
        't', 'and waits');
};

subtest 'probe_path and probe_404' => sub {
    my @listed = ($rig->probed, probe_url => $pay->url('/v1/charges?key={effect_key}'));
    for my $path ('$.data[*]', '$.data', '$.data ? (@.amount > 0)')
    {
        my $queue = $rig->queue(@listed, probe_path => $path);
        is(outcome($queue, [$LOST]),    'done done after 1', "$path finds a record");
        is(outcome($queue, [$DROPPED]), 'done done after 2', 'or none');
        is(outcome($queue, [$LOST, answer(json => { error => 'busy' })]),
            $DOUBT, 'a reply of another shape is no answer');
    }

    my $single = $rig->queue($rig->probed, probe_path => '$', probe_404 => 'true');
    is(outcome($single, [$LOST, answer(json => { id => 1 })]), 'done done after 1', 'one object');
    is(outcome($single, [$DROPPED, answer(status => 404)]),    'done done after 2', '404 as none');
};

subtest 'a person decides' => sub {
    my $queue = $rig->queue;
    my $job   = $rig->run($queue, [$DROPPED])->{job};
    my $count = $pay->ledger;
    $rig->call(
        'dlq_set_effect',
        job_id => $job,
        step   => 'pay',
        state  => 'absent',
        reason => 'seen'
    );
    $rig->call('dlq_replay', job_id => $job, reason => 'it never arrived');
    $node->poll_until("SELECT state FROM dlq.effects WHERE job_id = '$job'", 'done');
    is(scalar $pay->ledger, $count + 1, 'the replay charges once');
};

subtest 'an undo' => sub {
    my $queue = $rig->queue(
        method          => 'PUT',
        compensate_url  => $pay->url('/refunds'),
        compensate_body => { charge => '{results.pay.id}' }
    );
    $rig->call('dlq_define_step', queue => $queue, step => 'ship', url => $pay->url('/parcels'));
    my $run    = $rig->run($queue, [{ path => '/parcels', status => 422 }]);
    my $before = $pay->stats->{requests};
    $node->sql(<<~"SQL");
        SELECT dlq_approve(replay_id, jobs, accept => '{pay}', start_at => now())
        FROM dlq_replay('$run->{job}', 'cannot ship', action => 'compensate')
        SQL
    $node->poll_until("SELECT state FROM dlq.effects WHERE job_id = '$run->{job}' AND step = 'pay'",
        'compensated');

    my @undo = $pay->requests($before);
    is_deeply([map { "$_->{method} $_->{target}" } @undo], ['POST /refunds'], 'is one POST');
    is_deeply(decode_json($undo[0]{body}), { charge => $run->{result}{id} },  'of its own body');
    isnt(
        $undo[0]{headers}{'idempotency-key'},
        $run->{requests}[0]{headers}{'idempotency-key'},
        'under its own key'
    );
};

done_testing();
