# What each reply, or the lack of one, says about the effect.
use v5.36;

use POSIX qw(strftime);
use Test::More;

use Dlq::HttpRig;

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);
my $plain = $rig->queue;

sub outcome (@run)
{
    my $run = $rig->run(@run);
    return "$run->{summary} after $run->{sent}";
}

subtest 'statuses' => sub {
    my %expected = (
        201 => 'done done after 1',
        302 => 'quarantined unknown bug after 1',
        400 => 'quarantined absent format after 1',
        401 => 'quarantined absent authentication after 1',
        402 => 'quarantined absent precondition after 1',
        403 => 'quarantined absent authorization after 1',
        404 => 'quarantined absent reference after 1',
        408 => 'quarantined absent timeout after 3',
        409 => 'quarantined absent conflict after 1',
        417 => 'quarantined absent bug after 1',
        429 => 'quarantined absent quota after 3',
        500 => 'quarantined unknown downstream after 1',
        503 => 'quarantined unknown downstream after 1',
    );
    is(outcome($plain, [{ status => $_ }]), $expected{$_}, "HTTP $_") for sort keys %expected;
    is(
        outcome($plain, [{ fault => 'busy', times => 2 }]),
        'done done after 3',
        '503 with Retry-After is absent, and retried'
    );
    is(outcome($plain, [{ status => 503, headers => { 'Retry-After' => 'soon' } }]),
        $expected{503}, 'unless the header makes no sense');
};

subtest 'no reply' => sub {
    my $doubt = 'quarantined unknown transport after 1';
    is(outcome($plain, [{ fault => $_ }]), $doubt, $_) for qw(reset lost_reply);
    is(outcome($plain, [{ raw   => "hello\r\n\r\n", end => 'close', sent => 9 }]), $doubt,
        'not HTTP');
    is(outcome($plain, [{ raw => "HTTP/1.1 100 Continue\r\n\r\n", end => 'close', sent => 25 }]),
        $doubt, 'only an interim status');
    is(
        outcome($rig->queue(timeout => '500ms'), [{ fault => 'timeout' }]),
        'quarantined unknown timeout after 1',
        'a timeout'
    );

    my $gone = Dlq::PaymentService->start;
    my $shut = $rig->queue(url => $gone->url('/charges?token=t'));
    $gone->stop;
    my $run = $rig->run($shut);
    is($run->{summary},     'quarantined absent transport', 'a refused connection sent nothing');
    is($run->{destination}, $gone->url,                     'the destination is the origin alone');
};

subtest 'a hang-up on a reused connection' => sub {
    my $queue = $rig->queue(url => $pay->url('/first'));
    $rig->call('dlq_define_step', queue => $queue, step => 'then', url => $pay->url('/second'));

    # Only a long stall between the two steps would retire the connection.
    my $run;
    for (1 .. 5)
    {
        $run = $rig->run($queue, [{ path => '/second', fault => 'hang_up' }]);
        last if $run->{requests}[0]{connection} == $run->{requests}[1]{connection};
    }
    is($run->{requests}[1]{connection}, $run->{requests}[0]{connection}, 'it was reused');
    is($run->{sent},                    2,                               'one request a step');
    is(
        $node->sql("SELECT state FROM dlq.effects WHERE job_id = '$run->{job}' AND step = 'then'"),
        'unknown', 'the effect is unknown'
    );
};

subtest 'an idempotent step' => sub {
    my $queue = $rig->queue(idempotent => 'true');
    my $run =
      $rig->run($queue, [{ fault => 'lost_reply', times => 1 }, { status => 409, times => 1 }]);
    my %keys = map { $_->{headers}{'idempotency-key'} => 1 } @{ $run->{requests} };
    is("$run->{summary} $run->{sent}", 'done done 3', 'is sent again, after a 409 too');
    is(scalar keys %keys,              1,             'under one key');

    my $slow = $rig->queue(idempotent => 'true', timeout => '500ms');
    like(
        outcome($slow, [{ fault => 'timeout', times => 1 }, { fault => 'throttle' }]),
        qr/^quarantined unknown/,
        'a 429 after a timeout leaves the effect unknown'
    );
};

subtest 'Retry-After' => sub {
    my $queue = $rig->queue(policy => { retry_window => '1 day' });
    my $date  = strftime('%a, %d %b %Y %H:%M:%S GMT', gmtime(time + 1800));
    for my $value (1800, $date)
    {
        $pay->rules({ status => 429, headers => { 'retry-after' => $value } });
        my $job = $rig->enqueue($queue);
        $node->poll_until("SELECT state FROM dlq.jobs WHERE job_id = '$job'", 'retrying');
        is($node->sql(<<~"SQL"), 't', "'$value' is honoured");
            SELECT run_at - now() BETWEEN '25 min' AND '40 min' FROM dlq.jobs WHERE job_id = '$job'
            SQL
    }
};

subtest 'error codes' => sub {
    my $queue    = $rig->queue(error_code_path => '$.error.code');
    my $declined = { status => 402, json => { error => { code => 'card_declined' } } };
    my $run      = $rig->run($queue, [$declined]);
    is($run->{code}, 'card_declined', "the destination's code");
    like($run->{detail}, qr/card_declined/, 'the reply is the detail');
    is($rig->run($queue, [{ status => 400, body => '<html>' }])->{code}, 400, 'or else the status');

    $rig->call(
        'dlq_define_error',
        queue       => $queue,
        code        => 'card_declined',
        error_class => 'quota'
    );
    is(outcome($queue, [{ times => 1, %{$declined} }]), 'done done after 2', 'a rule for the code');
    $rig->call('dlq_define_error', queue => $queue, code => 410, error_class => 'conflict');
    is($rig->run($queue, [{ status => 410 }])->{class}, 'conflict', 'and one for the status');
};

subtest 'a 2xx is done, whatever follows it' => sub {
    my %odd = (
        'bytes that are not text' => { fault   => 'odd_bytes' },
        'a NUL after JSON'        => { body    => "{}\0" },
        'an escaped NUL'          => { body    => '{"a": "\u0000"}' },
        'half a surrogate'        => { body    => '{"a": "\ud800"}' },
        'a number out of range'   => { body    => '[1e999999999]' },
        'deep nesting'            => { body    => ('[' x 5000) . (']' x 5000) },
        'numbers that swell'      => { body    => '[' . ('1e130000,' x 7000) . '1]' },
        'plain text'              => { body    => 'ok' },
        'a huge body'             => { body    => '1', repeat => 5_000_000 },
        'an endless body'         => { fault   => 'endless' },
        'a broken body'           => { body    => '1' x 200, sent => 150, end => 'close' },
        'a flood of headers'      => { headers => { map { ("X-$_" => 'x' x 100) } 1 .. 1000 } },
    );
    my @names = sort keys %odd;
    my $queue = $rig->queue(url => $pay->url('/odd'));
    $pay->rules(map { +{ containing => $_, %{ $odd{$_} } } } @names);
    $rig->call(
        'dlq_enqueue_batch',
        queue    => $queue,
        payloads => [map { ({ kind => $_ }, { kind => 'neighbour' }) } @names]
    );
    $rig->wait_for_queue($queue);

    is($rig->count($queue, 'done'), 2 * @names,    'as are its neighbours');
    is(scalar $pay->ledger('odd'),  2 * @names,    'each once');
    is($node->sql(<<~"SQL"),        scalar @names, 'only the neighbours have a result');
        SELECT count(nullif(result, 'null')) FROM dlq.effects JOIN dlq.jobs j USING (job_id)
        WHERE j.queue = '$queue'
        SQL
    is(
        outcome($rig->queue(timeout => '1s'), [{ body => '1' x 200, sent => 150, end => 'stall' }]),
        'done done after 1',
        'a body that stalls'
    );
    is(
        outcome($plain, [{ status => 400, body => "bad \xff\0" }]),
        'quarantined absent format after 1',
        'an odd refusal is still a refusal'
    );
};

done_testing();
