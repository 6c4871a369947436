# Where calls may go, whom they trust, and where secrets may not turn up.
use v5.36;

use Test::More;

use Dlq::HttpRig;

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);

subtest 'addresses' => sub {
    my $other = Dlq::PaymentService->start(host => '127.0.0.2');
    my $port  = $other->port;
    for my $host (qw(127.0.0.2 2130706434 0x7f.2 [::ffff:127.0.0.2]))
    {
        my $run = $rig->run($rig->queue(url => "http://$host:$port/charges"));
        is($run->{summary}, 'quarantined absent authorization', "$host is refused");
        like($run->{detail}, qr/127\.0\.0\.2 to dlq\.allowed_networks/, 'with what to allow');
    }

    my $moved = { status => 307, headers => { Location => $other->url('/charges') } };
    is($rig->run($rig->queue, [$moved])->{summary}, 'quarantined unknown bug', 'a redirect fails');
    is($other->stats->{accepted}, 1, 'only this question ever reached the second service');

    my $queue = $rig->queue(url => $other->url('/charges'), idempotent => 'true');
    $node->configure('dlq.allowed_networks' => '::1  127.0.0.0/30,');
    is($rig->run($queue)->{state}, 'done', 'a reload allows it');
    $node->configure('dlq.allowed_networks' => q{});
    is($rig->run($queue)->{class}, 'authorization', 'and the next forbids its open connection');

    my $named = $rig->queue(url => 'http://LocalHost:' . $pay->port . '/charges');
    is($rig->run($named)->{class}, 'authorization', 'a name is judged by its address');
    $node->configure('dlq.allowed_networks' => '127.0.0.1');
    is($rig->run($named)->{state}, 'done', 'either way');

    like(
        $node->try_sql(q{ALTER SYSTEM SET dlq.allowed_networks = '127.0.0.1, intranet'})->{err},
        qr/"intranet" is not an IP address.*HINT/s,
        'a bad list is refused'
    );
};

subtest 'TLS' => sub {
    my ($trusted, $stranger) = map { Dlq::PaymentService::authority() } 1, 2;
    my $serve = sub ($authority, $names) {
        Dlq::PaymentService->start(
            certificate => Dlq::PaymentService::certificate($authority, $names));
    };
    my %service = (
        good                => $serve->($trusted,  'IP:127.0.0.1'),
        'another name'      => $serve->($trusted,  'DNS:other.test'),
        'another authority' => $serve->($stranger, 'IP:127.0.0.1'),
    );
    my $call = sub ($name) { $rig->run($rig->queue(url => $service{$name}->url('/charges'))) };

    is($call->('good')->{summary}, 'quarantined absent transport', 'the test CA starts untrusted');
    $node->configure('dlq.ca_file' => $trusted->{file});
    is($call->('good')->{result}{id}, 'ch_1', 'with dlq.ca_file, HTTPS works');
    for my $name ('another name', 'another authority')
    {
        my $run = $call->($name);
        is($run->{summary}, 'quarantined absent transport', "$name is refused");
        like($run->{error}, qr/certificate/, 'for its certificate');
        is($service{$name}->stats->{requests}, 0, 'and gets no request');
    }
};

# No pattern would mask this one: only knowing it does.
my $SECRET = 'plum/velvet "otter"';
my $TRACE  = qr/velvet/;

subtest 'a secret goes to its origin alone' => sub {
    my $other = Dlq::PaymentService->start;
    my $queue =
      $rig->queue(headers => { 'X-Note' => '{secret.api}' }, secrets => { api => $SECRET });
    my @step = ('dlq_define_step', queue => $queue, step => 'pay');
    is($rig->run($queue)->{requests}[0]{headers}{'x-note'}, $SECRET, 'it is sent');
    $rig->call(@step, url => uc($pay->url) . '/elsewhere');
    is($rig->run($queue)->{state}, 'done', 'to another path too');

    $rig->call(@step, url => $other->url('/charges'));
    my $run = $rig->run($queue);
    is($run->{summary}, 'quarantined absent authorization', 'but not to another origin');
    like($run->{error}, qr/set it again/, 'which says what to do');
    is($other->stats->{requests}, 0, 'and sends nothing');

    $rig->call('dlq_set_secret', queue => $queue, name => 'api', value => $SECRET);
    is($rig->run($queue)->{state}, 'done', 'until it is set again');
    is($rig->run($rig->queue(body => { a => '{secret.api}' }))->{class},
        'format', 'another queue does not have it');
};

subtest 'a secret is shown nowhere' => sub {
    my $queue = $rig->queue(
        $rig->probed,
        url             => $pay->url('/charges/{secret.api}?q={secret.api}'),
        headers         => { 'X-Note' => '{secret.api}' },
        body            => { note     => '{secret.api}' },
        error_code_path => '$.headers."x-note"',
        secrets         => { api => $SECRET },
    );
    my $done = $rig->run($queue, [{ echo => 1 }]);
    like($done->{requests}[0]{target}, $TRACE, 'the destination gets it');
    is($done->{result}{headers}{'x-note'}, '[masked]', 'and repeats it in a result');
    $rig->run($queue, $_)
      for [{ echo => 1, status => 400 }], [{ status => 500, body => "bad $SECRET\xff" }],
      [{ status => 400, json => { $SECRET => 1 } }], [{ fault => 'reset' }],
      [{ status => 400, body => '{"a": "plum\/velvet \u0022otter\u0022"}' }];

    my $literal = Dlq::HttpRig::literal($SECRET);
    $node->sql('CREATE ROLE stranger LOGIN');
    for my $failing (
        "SELECT dlq_set_secret('no_such_queue', 'api', $literal)",
        "SELECT dlq_set_secret('$queue', '', $literal)",
        "SELECT dlq_set_secret('$queue', 'api', $literal), 1 / (random() * 0)::int",
        "SELECT dlq_set_secret('$queue', $literal)",
        "SET ROLE stranger; SELECT dlq_set_secret('$queue', 'api', $literal)",
        "BEGIN READ ONLY; SELECT dlq_set_secret('$queue', 'api', $literal)",
        "DO \$\$ BEGIN PERFORM dlq_set_secret('no_such_queue', 'api', $literal); END \$\$",
      )
    {
        my $offset = $node->log_size;
        ok(!$node->try_sql($failing)->{ok}, 'fails: ' . $failing =~ s/\Q$literal/.../r);
        unlike($node->log_text($offset), $TRACE, 'and logs no secret');
    }

    my @views = split /\n/, $node->sql(q{SELECT viewname FROM pg_views WHERE schemaname = 'dlq'});
    cmp_ok(scalar @views, '>=', 7, 'there are views');
    unlike($node->sql("TABLE dlq.$_"), $TRACE, "not in dlq.$_") for @views;
    unlike($node->sql('SELECT dlq_inspect(job_id) FROM dlq.dead_letters'), $TRACE, 'nor a case');
    unlike($node->log_text,                                                $TRACE, 'nor the log');
};

done_testing();
