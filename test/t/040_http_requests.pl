# What an HTTP step sends: templates, bodies, headers and signatures.
use v5.36;
use utf8;

use JSON::PP qw(decode_json encode_json);
use Test::More;

use Dlq::HttpRig;
use Dlq::Util qw(run_ok);

# A proxy that would get every call, were the variables not ignored.
my $proxy = Dlq::PaymentService->start;
my $rig   = do
{
    local @ENV{qw(http_proxy all_proxy no_proxy NO_PROXY)} = ($proxy->url, $proxy->url, q{}, q{});
    Dlq::HttpRig->new;
};
my ($node, $pay) = ($rig->node, $rig->pay);

sub request_for ($queue, @job) { return $rig->run($queue, [], @job)->{requests}[0] }

subtest 'a plain step' => sub {
    my $queue   = $rig->queue;
    my $payload = { amount => 100, name => 'Zoë "Z"' };
    my $trace   = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
    my $run     = $rig->run($queue, [], $payload, headers => { traceparent => $trace, a => 'b' });
    my $request = $run->{requests}[0];
    my $headers = $request->{headers};

    is("$run->{summary} $run->{sent}",          'done done 1',   'is done after one request');
    is("$request->{method} $request->{target}", 'POST /charges', 'which is a POST');
    is_deeply(decode_json($request->{body}), $payload, 'of the payload');
    is($headers->{'content-type'}, 'application/json', 'as JSON');
    like($headers->{'idempotency-key'}, qr/^[0-9a-f-]{36}$/, 'with an idempotency key');
    is($headers->{'webhook-id'}, $headers->{'idempotency-key'}, 'that is also the webhook id');
    is($headers->{traceparent},  $trace,                        'and the trace');
    ok(!exists $headers->{a}, 'but no other header of the job');
    is($run->{result}{id}, 'ch_1', 'the reply is the result');

    my $next = request_for($queue, {}, headers => { traceparent => "$trace\r\nX-More: 1" });
    ok(!grep({ /traceparent|x-more/ } keys %{ $next->{headers} }), 'a malformed trace is left out');
    isnt($next->{headers}{'idempotency-key'}, $headers->{'idempotency-key'}, 'keys differ by job');
    is($proxy->stats->{requests}, 0, 'proxy variables are ignored');
};

subtest 'connections are reused' => sub {
    my $queue  = $rig->queue(policy => { concurrency => 2 }, idempotent => 'true');
    my $before = $pay->stats->{connections};
    $rig->enqueue_many($queue, 50);
    $rig->wait_for_queue($queue);
    cmp_ok($pay->stats->{connections} - $before, '<=', 2, '50 calls, two at a time');
};

subtest 'templates' => sub {
    my $queue = $rig->queue(
        url     => $pay->url('/orders/{$.id}?note={ $.note }&k={KEY}&e={effect_key}'),
        method  => ' put ',
        headers => { 'X-Note' => 'n={$.note}', 'content-type' => 'text/x', 'X-Empty' => q{} },
        body    => {
            total => '{$.amount}',
            lines => '{$.lines}',
            none  => '{$.none}',
            text  => '{{a}} {$.amount} {$.note}',
            fixed => [1, undef]
        },
    );
    my $note    = 'a&b="{key}" #é';
    my %payload = (id => 'x/y z?', amount => 100, note => $note, lines => [{ n => 1 }]);
    my $request = request_for($queue, { %payload, none => undef }, key => 'order:1');
    my $key     = $request->{headers}{'idempotency-key'};
    utf8::decode($request->{headers}{'x-note'});

    is($request->{method}, 'PUT', 'the method, however it is typed');
    is(
        $request->{target},
        "/orders/x%2Fy%20z%3F?note=a%26b%3D%22%7Bkey%7D%22%20%23%C3%A9&k=order%3A1&e=$key",
        'values are escaped in a URL, and not expanded again'
    );
    is_deeply(
        [@{ $request->{headers} }{qw(x-note content-type x-empty)}],
        ["n=$note", 'text/x', q{}],
        'headers are filled in, and replace the defaults'
    );
    is(
        JSON::PP->new->canonical->encode(decode_json($request->{body})),
        '{"fixed":[1,null],"lines":[{"n":1}],"none":null,'
          . '"text":"{a} 100 a&b=\"{key}\" #é","total":100}',
        'a lone placeholder keeps its type'
    );

    for my $case (
        ['a missing value',  { amount => undef },             qr/has no value/],
        ['an empty segment', { id     => q{} },               qr/change the URL's path/],
        ['a dot segment',    { id     => '..' },              qr/change the URL's path/],
        ['a hidden one',     { id     => '../admin' },        qr/change the URL's path/],
        ['a line break',     { note   => "x\r\nX-Admin: 1" }, qr/line break/],
      )
    {
        my ($what, $change, $error) = @{$case};
        my $run = $rig->run($queue, [], { %payload, none => 1, %{$change} }, key => $what);
        is("$run->{summary} $run->{sent}", 'quarantined absent format 0', "$what is not sent");
        like($run->{error}, $error, 'and is named');
    }
};

subtest 'forms, other methods and earlier results' => sub {
    my $queue = $rig->queue(encoding => 'form');
    $rig->call(
        'dlq_define_step',
        queue  => $queue,
        step   => 'look',
        method => 'GET',
        url    => $pay->url('/charges?id={results.pay.id}')
    );
    my $run =
      $rig->run($queue, [], { a => 'x y&z', meta => { l => [1, { t => \1 }], n => undef } });
    my ($form, $get) = @{ $run->{requests} };

    is($form->{headers}{'content-type'}, 'application/x-www-form-urlencoded', 'a form');
    is(
        $form->{body} =~ s/%5B/[/gr =~ s/%5D/]/gr,
        'a=x%20y%26z&meta[l][0]=1&meta[l][1][t]=true&meta[n]=',
        'nests with brackets'
    );
    is(
        "$get->{method} $get->{target} <$get->{body}>",
        "GET /charges?id=$run->{result}{id} <>",
        'a GET has no body, and sees the result'
    );
    is($rig->run($queue, [], [1])->{class}, 'format', 'an array is no form');
};

subtest 'numbers that would print as gigabytes' => sub {
    my $queue = $rig->queue;
    my $job   = $node->sql(<<~"SQL");
        SELECT dlq_enqueue('$queue', jsonb_agg(1e131000)) FROM generate_series(1, 10000)
        SQL
    is("@{ $rig->settled($job) }{qw(effect class)}", 'absent format', 'are not sent');
};

subtest 'a large body' => sub {
    my $queue = $rig->queue;
    $pay->rules({ apply => 0, json => {} });
    my $before = $pay->stats->{requests};
    my $job    = $node->sql(qq{SELECT dlq_enqueue('$queue', to_jsonb(repeat('x', 1100000)))});
    is($rig->settled($job)->{state}, 'done', 'is delivered');
    my ($request) = $pay->requests($before);
    is(length $request->{body}, 1_100_002, 'whole');
    ok(!$request->{headers}{expect}, 'without asking first');
};

subtest 'signatures pass the reference verifier' => sub {
    my %secret = (old => 'whsec_' . 'b2xk' x 8, new => 'whsec_' . 'bmV3' x 10 . '+/8=');
    my $queue  = $rig->queue(sign_with => '{new,old}', secrets => \%secret);
    my $both   = request_for($queue, { name => 'Zoë' });
    $rig->call('dlq_define_step', queue => $queue, step => 'pay', sign_with => '{new}');
    my $one = request_for($queue);

    my @checks = (
        { %{$both}, secret => $secret{old} },
        { %{$both}, secret => $secret{new} },
        { %{$one},  secret => $secret{new} },
        { %{$one},  secret => $secret{old} },
        { %{$one},  secret => $secret{new}, body => '{"amount": 999}' },
    );
    is_deeply(
        [split /\n/, run_ok([qw(node test/lib/webhooks/verify.mjs)], in => encode_json(\@checks))],
        [('valid') x 3, ('No matching signature found') x 2],
        'either key during a rotation, then only the new one, and only for that body'
    );

    my $bad = $rig->run($rig->queue(sign_with => '{k}', secrets => { k => 'whsec_no*base64' }));
    is("$bad->{class} $bad->{sent}", 'authorization 0', 'a malformed key sends nothing');
};

subtest 'a definition that could never work is refused' => sub {
    my $queue = $rig->queue;
    my $url   = $pay->url;
    for my $case (
        [url             => $url =~ s/http/ftp/r,      qr/must start with https/],
        [url             => 'http://{$.host}/',        qr/cannot stand in a URL's host/],
        [url             => $url =~ s{//}{//me:pw@}r,  qr/user name or password/],
        [url             => 'http://127.0.0.1:99999/', qr/host or port is not valid/],
        [url             => "$url/{order}",            qr/\{order\} is not a placeholder/],
        [url             => "$url/{key",               qr/has a \{ with no \}/],
        [url             => "$url/{{key}}",            qr/single braces/],
        [url             => "$url/a#b",                qr/never sent/],
        [probe_url       => "$url/{\$.a[}",            qr/is not a jsonpath/],
        [probe_path      => '$.data ? (@.a == $a)',    qr/has a variable/],
        [method          => 'CONNECT',                 qr/method/],
        [headers         => ['a'],                     qr/object/],
        [headers         => { 'a b' => 'c' },          qr/header's name/],
        [headers         => { a => "b\nc: d" },        qr/line break/],
        [headers         => { HOST => 'other' },       qr/is set by dlq/],
        [headers         => { a => 'b', A => 'c' },    qr/given twice/],
        [body            => { a => ['{secrets.k}'] },  qr/is not a placeholder/],
        [error_code_path => 'error.code',              qr/is not a jsonpath/],
      )
    {
        my ($option, $value, $error) = @{$case};
        my $reply = $node->try_sql(
            Dlq::HttpRig::call_sql(
                'dlq_define_step',
                queue => $queue,
                step  => 'pay',
                $option, $value
            )
        );
        like($reply->{err}, qr/22023: [^\n]*$error.*HINT/s, "$option: $error");
    }
};

subtest 'a LATIN1 database speaks UTF-8' => sub {
    my $latin = Dlq::HttpRig->new(initdb => ['--encoding=LATIN1']);
    local $ENV{PGCLIENTENCODING} = 'UTF8';
    my $queue = $latin->queue(url => $latin->pay->url('/charges?n={$.name}'));
    my $run   = $latin->run($queue, [], { name => 'Zoë' });
    is($run->{requests}[0]{target},                    '/charges?n=Zo%C3%AB', 'in the URL');
    is(decode_json($run->{requests}[0]{body})->{name}, 'Zoë',                 'in the body');
    is($run->{result}{name},                           'Zoë',                 'and in the reply');
    is($latin->run($queue, [{ json => { a => '€' } }], { name => 'x' })->{summary},
        'done done', 'a reply that it cannot hold is done all the same');
};

done_testing();
