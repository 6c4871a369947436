# The workers in examples/ do what examples/README.md says, through PgBouncer.
use v5.36;

use Test::More;

use Dlq::Cluster;
use Dlq::ExampleWorker;
use Dlq::Manual qw(run_page);
use Dlq::PaymentService;
use Dlq::Pooler;
use Dlq::Util qw(wait_until);

my ($node, $mail);

sub enqueue ($text)
{
    return $node->sql(q{SELECT dlq_enqueue('mail', to_jsonb(t)) FROM (SELECT :'text' AS text) t},
        vars => { text => $text });
}

sub state_of ($job) { return "SELECT state FROM dlq.jobs WHERE job_id = '$job'" }

sub requests ($text)
{
    return scalar grep { $_->{body} =~ /"$text"/ } $mail->requests;
}

# Enqueues a job, and waits until a worker is stuck in the middle of it.
sub stall ($text)
{
    $mail->rules({ fault => 'timeout', containing => $text });
    my $job = enqueue($text);
    wait_until('the call', sub { requests($text) });
    return $job;
}

sub test_outcomes ()
{
    $node->sql(
        q{SELECT dlq_enqueue('mail', json_build_object('n', n)::jsonb)
                 FROM generate_series(1, 19) n}
    );
    $node->poll_until(q{SELECT count(*) FROM dlq.effects WHERE result = '{"status": 200}'}, 20);
    my %keys = map { $_->{key} => 1 } my @sent = $mail->ledger('mail');
    is(@sent . q{ } . keys %keys, '20 20', 'two workers send each job once, under its own key');

    my $exact = qq{{"to": "\xE6\x9D\x8E", "sum": 12345678901234567890.10}};
    my $sent  = $node->sql("SELECT dlq_enqueue('mail', '$exact')");
    $node->poll_until(state_of($sent), 'done');
    is(($mail->requests)[-1]{body}, $exact, 'a payload arrives as it is');

    $mail->rules(
        { containing => 'busy',    fault  => 'throttle', times => 1 },
        { containing => 'refused', status => 400 },
        { containing => 'lost',    fault  => 'lost_reply' },
    );
    my %job = map { $_ => enqueue($_) } qw(busy refused lost);
    $node->poll_until(state_of($job{busy}),                    'done');
    $node->poll_until('SELECT count(*) FROM dlq.dead_letters', 2);
    is(
        $node->sql(
            'SELECT error_class, state FROM dlq.attempts JOIN dlq.effects USING (job_id)
                    ORDER BY 1'
        ),
        "format|absent\nquota|done\ntransport|unknown",
        'failures get their class and effect'
    );
    is(join(q{ }, map { requests($_) } qw(busy refused lost)),
        '2 1 1', 'only a safe one is retried');
    return;
}

sub test_language ($language)
{
    $node = Dlq::Cluster->new($language)->start;
    $mail = Dlq::PaymentService->start;
    run_page('examples/README.md', node => $node);
    $node->sql(q{SELECT dlq_define_queue('mail', backoff => '10ms')});

    my $pooler = Dlq::Pooler->start($node, 'mailer');
    my %env    = ($pooler->env, PGUSER => 'mailer', MAIL_URL => $mail->url('/mail'));
    my ($worker, $other) =
      map { Dlq::ExampleWorker->start($language, %env, LEASE_SECONDS => $_) } 9, 60;
    test_outcomes();

    $other->signal('INT');
    is($other->status, 0, 'an idle worker stops on a signal');

    my $job = stall('outage');
    undef $pooler;
    $mail->release;
    wait_until('the report to fail', sub { $worker->output ne q{} });
    $pooler = Dlq::Pooler->start($node, 'mailer');
    $node->poll_until(state_of($job), 'done');
    is(requests('outage'), 1, 'a report is repeated after an outage, and the work is not');

    $job = stall('slow');
    my $next      = enqueue('next');
    my $lease_end = "(SELECT due_at FROM dlq.outbox WHERE job_id = '$job')";
    my $first_end = $node->sql("SELECT $lease_end");
    $worker->signal('TERM');
    $node->poll_until("SELECT $lease_end > '$first_end'");
    is($node->sql(state_of($job)), 'running', 'the lease is extended, also after SIGTERM');
    $mail->release;
    is($worker->status,             0,       'the worker exits cleanly');
    is($node->sql(state_of($job)),  'done',  'after it has finished its job');
    is($node->sql(state_of($next)), 'ready', 'and takes no other');

    my $stranger = Dlq::ExampleWorker->start($language, %env);
    $node->poll_until(state_of($next), 'done');
    $node->sql(q{SELECT dlq_revoke('mailer', '{work}')});
    isnt($stranger->status, 0, 'an error that waiting cannot mend ends it');
    like($stranger->output, qr/permission denied/, 'with the reason');
    $node->stop;
    return;
}

subtest $_ => \&test_language, $_ for qw(node python);

done_testing();
