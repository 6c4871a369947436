# The worker that runs dry runs and requested probes.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::PaymentService;

my $node = Dlq::Cluster->new('main', conf => <<~'CONF')->start;
    dlq.enabled = off
    dlq.allowed_networks = '127.0.0.1'
    max_worker_processes = 3
    max_logical_replication_workers = 0
    CONF
$node->sql('\i test/lib/shop.sql');
my ($paid, $lost) = map { $node->sql("SELECT place($_)") } 1, q{2, 'lost'};

my $ERRANDS = q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'dlq errand'};
my $ASLEEP  = "$ERRANDS AND wait_event = 'PgSleep'";
my $DRY_RUN = "SELECT action, why FROM dlq_dry_run('$paid') WHERE step = 'invoice'";

sub invoice_does ($body)
{
    return $node->sql(<<~"SQL", user => 'shop');
        CREATE OR REPLACE FUNCTION invoice(job dlq.job) RETURNS integer LANGUAGE plpgsql
        AS \$\$ BEGIN $body; RETURN 1; END \$\$
        SQL
}

subtest 'one worker, connected as the owner, serves a transaction' => sub {
    invoice_does(q{RAISE '% in process %', session_user, pg_backend_pid()});
    my $session = $node->session;
    my $first   = $session->sql("BEGIN; $DRY_RUN");
    like($first, qr/^fail\|bug: shop in process \d+$/, 'it runs as the owner');
    unlike($first, qr/\b${\ $session->pid }$/, 'and not in the caller');
    is($session->sql(<<~"SQL"), 1, 'many calls share it');
        SELECT count(DISTINCT why) FROM (SELECT '$paid'::uuid FROM generate_series(1, 200) OFFSET 0) j (id),
            dlq_dry_run(id) WHERE step = 'invoice'
        SQL
    $node->poll_until($ERRANDS, 0);
    like($session->sql($DRY_RUN), qr/^fail\|bug: shop/, 'an idle one leaves, and is replaced');
};

subtest 'a handler that misbehaves' => sub {
    invoice_does('PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60)');
    like(
        $node->sql("BEGIN; $DRY_RUN; $DRY_RUN"),
        qr/\A(?:fail\|crash: the worker died.*\n?){2}\z/,
        'kills only its worker'
    );

    $node->sql(q{SELECT dlq_define_step('orders', 'invoice', timeout => '100ms')});
    invoice_does('PERFORM pg_sleep(60)');
    like($node->sql($DRY_RUN), qr/^fail\|timeout/, 'is held to its timeout');
    $node->sql(q{SELECT dlq_define_step('orders', 'invoice', timeout => '5 min')});

    invoice_does('RESET ROLE; PERFORM FROM pg_authid');
    like($node->sql($DRY_RUN), qr/^fail\|authorization/, q{has only the owner's rights});
};

subtest 'cancelling, and running out of slots' => sub {
    invoice_does('PERFORM pg_sleep(300)');
    my @busy = map { $node->session->send_sql($DRY_RUN) } 1, 2;
    $node->poll_until($ASLEEP, 2);
    is($node->try_sql($DRY_RUN)->{sqlstate}, '53400', 'with no slot, the call says so');

    $node->sql("SELECT pg_cancel_backend(${\ $busy[0]->pid })");
    is($busy[0]->result->{sqlstate}, '57014', 'the caller can be cancelled');
    $node->sql("SELECT pg_terminate_backend(${\ $busy[1]->pid })");
    $node->poll_until($ERRANDS, 0);
    invoice_does('NULL');
    like($busy[0]->sql($DRY_RUN), qr/^run/, 'their workers end, and the session goes on');
};

subtest 'an owner who cannot connect' => sub {
    $node->sql('REVOKE CONNECT ON DATABASE postgres FROM PUBLIC');
    like(
        $node->try_sql($DRY_RUN)->{err},
        qr/55000.*owner, shop.*permission denied.*GRANT CONNECT/s,
        'is named, with the reason'
    );
    $node->sql('GRANT CONNECT ON DATABASE postgres TO PUBLIC');
};

subtest 'an HTTP probe' => sub {
    my $pay = Dlq::PaymentService->start;
    my $url = $pay->url('/charges?key={effect_key}');
    $node->sql(
        "SELECT dlq_define_step('orders', 'capture', probe_url => '$url', probe_delay => '0')");
    my $effects = "SELECT effects('$lost')";

    $pay->rules({ fault => 'error' });
    like(
        $node->sql("SELECT evidence FROM dlq_reconcile('$lost')"),
        qr/"error": "downstream/,
        'that fails says why'
    );
    is($node->sql($effects), 'capture unknown, reserve done', 'and settles nothing');

    # The late answer, "no record", must not overrule what a person said meanwhile.
    $pay->rules({ fault => 'stall', times => 1 });
    my $session = $node->session->send_sql("SELECT verdict FROM dlq_reconcile('$lost')");
    Dlq::Util::wait_until('the probe', sub { $pay->stats->{held} });
    $node->sql("SELECT dlq_set_effect('$lost', 'capture', 'done', 'on the statement')");
    my $asked = $pay->stats->{requests};
    $pay->release;
    is($session->result->{out}, 'divergent', 'holds no lock on the case');
    is($pay->stats->{requests}, $asked + 1,  'and is asked again if that has changed');
    is($node->sql($effects),    'capture done, reserve done', 'the ruling stands');

    $node->sql(
        q{SELECT count(place(n, 'refused')) FROM generate_series(3, 8) n;
        SELECT dlq_set_effect(job_id, 'capture', 'done', 'x') FROM dlq.dead_letters WHERE step = 'capture';
        SELECT dlq_define_step('orders', 'capture', timeout => '100ms')}
    );
    $pay->rules({ fault => 'stall' });
    is(
        $node->sql(q{SELECT count(*) FROM dlq_reconcile() WHERE evidence::text LIKE '%not asked%'}),
        4, 'that keeps stalling is left alone'
    );
};

done_testing();
