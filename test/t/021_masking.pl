# Nothing sensitive in a payload, a header, a result or an error reaches a view, an alert or the log.
use v5.36;
use Test::More;

use Dlq::HttpRig;

my $rig  = Dlq::HttpRig->new;
my $node = $rig->node;

my %secret = (
    number  => '4242424242424242',
    to      => 'ann.lee@example.com',
    note    => 'sk_live_' . 'aB3dE5fG7hI9jK1lM3nO5pQ7',
    token   => 'correct-horse-battery',
    surname => 'Featherstonehaugh',
);
my $payload = Dlq::HttpRig::literal(\%secret);
my $fixed   = 'bob.ray@example.org';
my $leak    = join q{|}, map { quotemeta } $fixed, values %secret;

$node->sql(<<~"SQL");
    CREATE TABLE people (surname text CHECK (false), rest jsonb);
    CREATE FUNCTION echo(jsonb) RETURNS jsonb LANGUAGE sql RETURN \$1;
    CREATE FUNCTION store(jsonb) RETURNS void LANGUAGE plpgsql AS \$\$
        BEGIN EXECUTE format('INSERT INTO people VALUES (%L, %L)', \$1 ->> 'surname', \$1); END \$\$;
    CREATE FUNCTION shout(jsonb) RETURNS void LANGUAGE plpgsql AS \$\$
        BEGIN
            EXECUTE format('DO %L', format('BEGIN RAISE WARNING ''odd: %%'', %L; END', \$1));
            RAISE 'cannot take %', (SELECT string_agg(value, ' ') FROM jsonb_each_text(\$1));
        END \$\$;
    CREATE FUNCTION quit(jsonb) RETURNS void LANGUAGE plpgsql AS \$\$
        BEGIN
            EXECUTE format('SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60), %L', \$1);
        END \$\$;
    CREATE FUNCTION other(dlq.job) RETURNS SETOF jsonb LANGUAGE sql AS \$\$ SELECT '{"to": "$fixed"}'::jsonb \$\$;
    SELECT dlq_define_queue('alerts');
    SELECT dlq_define_queue(q, redact => '{\$.surname}', alert_queue => 'alerts', max_attempts => 1,
                            value_path => '\$.number')
    FROM unnest('{store,shout,quit,http,pull}'::text[]) q;
    SELECT dlq_define_step('store', 'echo', handler => 'echo', probe => 'other', match => '{"to": "\$.to"}');
    SELECT dlq_define_step('store', 'store', handler => 'store');
    SELECT dlq_define_step('shout', 'shout', handler => 'shout');
    SELECT dlq_define_step('quit', 'quit', handler => 'quit');
    SELECT dlq_define_step('http', 'post', url => '${\ $rig->pay->url('/charges') }');
    SQL
$rig->pay->rules({ status => 422, echo => 1 });

my $listener = $node->session;
$listener->sql('LISTEN dlq_alerts');
$node->sql(<<~"SQL");
    SELECT dlq_enqueue(q, $payload, key => 'welcome:$secret{to}', ordering_key => '$secret{to}',
                       headers => '{"subject": "$secret{to}"}')
    FROM unnest('{store,shout,quit,http,pull}'::text[]) q;
    SELECT dlq_fail(lease, 'format', 'bad ' || payload::text, detail => payload ->> 'surname')
    FROM dlq_claim('pull');
    SQL
$node->poll_until('SELECT count(*) FROM dlq.dead_letters',                 5);
$node->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE queue = 'alerts'}, 5);

my %seen;
my $reason = "for $secret{surname}, $secret{token}, $secret{number}";
$seen{$_} = $node->sql("SELECT r FROM (SELECT job_id FROM dlq.dead_letters OFFSET 0) d, $_ r")
  for 'dlq_dry_run(job_id)', qq{dlq_correct(job_id, '$reason', '{"cc": "$fixed"}')},
  'dlq_dry_run(d.job_id)', 'dlq_replay(job_ids => ARRAY[job_id], reason => $$again$$)',
  'dlq_reconcile(job_id)', 'dlq_inspect(job_id)';
like($node->sql("SELECT dlq_reveal(job_id, '$reason') FROM dlq.dead_letters"),
    qr/\Q$secret{number}/, 'revealing shows the original');
like($node->log_text, qr/role "postgres" revealed job/, 'and is logged');

# By default, the server logs the statement of each error.
my $lease = $node->sql(<<~"SQL") =~ s/.*\n//sr;
    SELECT dlq_schedule('nightly', '\@daily', 'pull', $payload), dlq_once('scope', '$secret{to}', $payload);
    SELECT dlq_cancel(dlq_enqueue('pull', $payload), '$reason'), dlq_enqueue('pull', $payload);
    SELECT lease FROM dlq_claim('pull'), dlq_complete(lease, $payload);
    SQL
my %refused = (
    "dlq_correct(job_id, ' ', $payload) FROM dlq.cases"      => '22023',
    "dlq_enqueue('pull', '1', 'welcome:$secret{to}')"        => 'DQ409',
    "dlq_enqueue('nowhere', $payload)"                       => '42704',
    "dlq_enqueue_batch('pull', $payload)"                    => '22023',
    "dlq_once('scope', '$secret{to}', '1')"                  => 'DQ409',
    "dlq_fail('$lease', 'bug', '$reason')"                   => 'DQ410',
    "dlq_schedule('nightly', 'sometimes', 'pull', $payload)" => '22023',
);
is($node->try_sql("SELECT $_")->{sqlstate}, $refused{$_}, s/[(].*/ is refused/sr)
  for sort keys %refused;

my $why  = "for $secret{to}, $secret{note}, $secret{number}";
my $plan = $node->sql("SELECT replay_id FROM dlq_replay(queue => 'pull', reason => '$why')");
$node->sql(<<~"SQL");
    SELECT dlq_define_queue('pull', second_approver => true), dlq_pause('pull', '$why');
    SELECT dlq_approve($plan, 1, accept => '{main}', emergency => '$why');
    SELECT dlq_stop_replay($plan, '$why');
    CREATE ROLE auditor SUPERUSER;
    SET SESSION AUTHORIZATION auditor;
    SELECT dlq_review($plan, '$why');
    SELECT dlq_mark_fixed(signature, '$why', '$why'), dlq_hold(job_id, '$reason'),
           dlq_resolve(job_id, '$reason')
    FROM dlq.dead_letters WHERE queue = 'http';
    SQL

$seen{"view $_"} = $node->sql("TABLE dlq.$_")
  for split /\n/,
  $node->sql(q{SELECT viewname FROM pg_views WHERE schemaname = 'dlq'});
$seen{'the alert jobs'} = $node->sql(q{SELECT payload FROM dlq_claim('alerts', 100)});
$seen{'the channel'}    = $listener->sql('SELECT');
$seen{'the metrics'}    = $node->sql('SELECT dlq_metrics()');
$seen{'the checks'}     = $node->sql('SELECT * FROM dlq_health()');
$seen{'the log'}        = $node->log_text;

like($seen{$_}, qr/\[masked\]/, "$_ had something to hide")
  for 'dlq_dry_run(job_id)', 'dlq_reconcile(job_id)', 'dlq_inspect(job_id)',
  map { "view $_" } qw(dead_letters cases attempts effects corrections audit_log);
like($seen{$_}, qr/cannot take/, "$_ told of the failure")
  for 'the alert jobs', 'the channel', 'the log';
like($seen{'the log'}, qr/WARNING: +odd: .*masked/,     q{a handler's warning is logged});
like($seen{'the log'}, qr/CONTEXT: .*pg_sleep.*masked/, 'and so is where a worker died');
unlike($seen{$_}, qr/$leak/, "no leak in $_") for sort keys %seen;

done_testing();
