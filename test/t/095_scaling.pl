# docs/scaling.md runs on five clusters. Its "check" comments call the functions of that name here.
use v5.36;

use JSON::PP qw(decode_json);
use Test::More;

use Dlq::Cluster;
use Dlq::ExampleWorker;
use Dlq::Manual qw(run_page);
use Dlq::PaymentService;
use Dlq::Util qw(slurp spawn wait_until);

my $page   = 'docs/scaling.md';
my $mail   = Dlq::PaymentService->start;
my $db1    = Dlq::Cluster->new('db1')->start;
my $db2    = $db1->standby('db2')->start;
my @shards = map { Dlq::Cluster->new($_, conf => <<~'CONF')->start } qw(shard1 shard2);
    max_prepared_transactions = 2
    wal_level = logical
    CONF
my $hub = Dlq::Cluster->new('hub', conf => q{shared_preload_libraries = ''}, extension => 0)->start;
my %nodes = (db2 => $db2, shard1 => $shards[0], shard2 => $shards[1], hub => $hub);
my @workers;

sub on_shards ($sql)
{
    return join q{ }, map { $_->sql($sql) } @shards;
}

# The block of the page that starts so, for the second place in which a reader would run it.
sub block ($start) { return (slurp($page) =~ /^```sql\n(\Q$start\E.*?)^```/ms)[0] }

sub standby_away ()
{
    $db2->stop;
    $mail->rules({ fault => 'timeout' });
    @workers = map {
        Dlq::ExampleWorker->start(
            'python', $db1->env,
            PGHOST               => join(q{,}, $db2->host, $db1->host),
            PGTARGETSESSIONATTRS => 'read-write',
            PGUSER               => 'mailer',
            MAIL_URL             => $mail->url('/mail'),
            LEASE_SECONDS        => 600
        )
    } 1 .. 3;
    $db1->poll_until(
        q{SELECT count(*) > 0 FROM pg_stat_activity
                       WHERE usename = 'mailer' AND wait_event = 'SyncRep'}
    );
    is($mail->stats->{requests}, 0, 'nothing is sent while the standby is away');
    $db2->start;
    return;
}

sub failover ()
{
    $db2->poll_until('SHOW dlq.lossless_failover', 'on');
    wait_until('two calls', sub { $mail->stats->{held} == 2 });
    $db1->poll_until(
        q{SELECT count(*) FROM pg_stat_activity
                       WHERE usename = 'mailer' AND wait_event_type = 'Extension'}, 1
    );
    is($mail->stats->{requests}, 2, 'the third worker waits for the limit of two');
    $db2->poll_until(q{SELECT count(DISTINCT worker) FROM dlq.jobs WHERE state = 'running'}, 2);
    $db1->kill9;
    $mail->rules;
    $mail->release;
    return;
}

sub promoted ()
{
    $db2->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE state <> 'done'}, 0);
    is_deeply(
        [sort { $a <=> $b } map { $_->{n} } $mail->ledger('mail')],
        [1 .. 10],
        'each mail is sent once through the failover'
    );
    $_->signal('KILL') && $_->status for @workers;
    return;
}

sub same_on_shard2 ()
{
    $shards[1]->sql(block('CREATE TABLE accounts'));
    $shards[$_]->sql("INSERT INTO accounts VALUES ($_ + 1, 100)") for 0, 1;
    return;
}

sub prepared ()
{
    $shards[0]->kill9->start;

    # A later job that has run shows that the workers have looked.
    on_shards(q{SELECT dlq_enqueue('statements', '{"account": 0, "amount": 1}')});
    $_->poll_until('SELECT count(*) > 0 FROM statements') for @shards;
    is(on_shards('SELECT sum(amount) FROM statements'), '1 1', 'a prepared job does not run');
    return;
}

sub committed ()
{
    $shards[0]->sql(block('COMMIT PREPARED'));
    $_->poll_until('SELECT count(*) FROM statements', 2) for @shards;
    is(
        on_shards('SELECT amount, balance FROM statements JOIN accounts ON id = account'),
        '-30|70 30|130',
        'it runs after COMMIT PREPARED, also across a crash'
    );
    return;
}

sub observers ()
{
    $shards[0]->sql(block('CREATE ROLE observer'));
    on_shards(q{SELECT dlq_enqueue('statements', '{"account": 0, "amount": 0}')});
    $_->poll_until('SELECT count(*) FROM dlq.dead_letters', 1) for @shards;
    return;
}

sub stream ($command)
{
    my $node = $shards[0];
    $node->sql(<<~'SQL');
        CREATE TABLE gate (open boolean);
        CREATE FUNCTION publish_if_open(job dlq.job) RETURNS void LANGUAGE sql AS $$
            SELECT publish(job);
            SELECT FROM (SELECT count(*) FROM gate) g WHERE 1 / count > 0 $$;
        SELECT dlq_define_queue('gated', handler => 'publish_if_open');
        SQL
    my $job = $node->sql(q{SELECT dlq_enqueue('gated', '{"status": "two\nlines"}')});
    $node->poll_until("SELECT state FROM dlq.jobs WHERE job_id = '$job'", 'quarantined');
    $node->sql("INSERT INTO gate VALUES (true); SELECT dlq_replay('$job', 'gate opened')");
    $node->poll_until("SELECT verdict FROM dlq.cases WHERE job_id = '$job'", 'converged');
    $node->sql(q{SELECT dlq_enqueue('events', '{"status": "last"}', ordering_key => 'order:8821')});

    my ($file, %env) = ($node->dir . '/stream', $node->env);
    local @ENV{ keys %env } = values %env;
    spawn(['sh', '-c', $command], $file);
    wait_until('the last message', sub { -e $file && slurp($file) =~ /"last".*\n/ });
    is_deeply(
        [map { decode_json($_)->{payload}{status} } split /\n/, slurp($file)],
        ['paid', "two\nlines", 'last'],
        'one message a job, and none from a failed attempt or a dry run'
    );
    return;
}

sub at_socket ($name) { return sprintf q{host '%s', port '%d'}, $nodes{$name}->host, $hub->port }

ok(
    run_page(
        $page,
        node    => $db1,
        nodes   => \%nodes,
        rewrite => sub ($sql) { $sql =~ s/host '(\w+)'/at_socket($1)/ger },
        hooks   => { check => sub ($name) { main->can($name)->() }, sh => \&stream }
    ),
    "$page runs to its end"
);

done_testing();
