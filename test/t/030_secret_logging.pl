# The value given to dlq_set_secret reaches neither the log, an error nor pg_stat_activity.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $SECRET = 'correcthorse';
my $node   = Dlq::Cluster->new('main', conf => <<~'CONF')->start;
    log_statement = all
    log_min_duration_statement = 0
    log_parameter_max_length_on_error = -1
    log_error_verbosity = verbose
    session_preload_libraries = auto_explain
    auto_explain.log_min_duration = 0
    auto_explain.log_nested_statements = on
    auto_explain.log_verbose = on
    CONF
$node->sql(q{CREATE ROLE stranger LOGIN; SELECT dlq_define_queue('pay')});

my $call    = "dlq_set_secret('pay', 'key', '$SECRET')";
my $prepare = 'PREPARE p(text) AS SELECT dlq_set_secret($$pay$$, $$key$$, $1)';
my @cases   = (
    ['a plain call',          '00000', "SELECT $call"],
    ['capitals and a schema', '00000', "SELECT public.DLQ_SET_SECRET ('pay', 'key', '$SECRET')"],
    ['a DO block',            '00000', "DO \$\$ BEGIN PERFORM $call; END \$\$"],
    ['a prepared statement',  '00000', "$prepare; EXECUTE p('$SECRET')"],
    ['one of several',        '22012', "SELECT 1 / 0 \\; SELECT $call"],
    ['a failed transaction',  '22012', "BEGIN; SELECT 1 / 0; SELECT $call"],
    ['a syntax error',        '42601', "SELECT dlq_set_secret('pay', 'key' '$SECRET')"],
    ['double quotes',         '42703', "SELECT dlq_set_secret('pay', 'key', \"$SECRET\")"],
    ['a bad cast',            '22P02', "SELECT dlq_set_secret('pay', 'key', '$SECRET'::uuid)"],
    ['a missing argument',    '42883', "SELECT dlq_set_secret('pay', '$SECRET')"],
    ['an unknown queue',      '42704', "SELECT dlq_set_secret('none', 'key', '$SECRET')"],
    ['no power',              '42501', "SET ROLE stranger; SELECT $call"],
    ['no power, prepared',    '42501', "SET ROLE stranger; $prepare; EXECUTE p('$SECRET')"],
    ['no power, in a block',  '42501', "SET ROLE stranger; DO \$\$ BEGIN PERFORM $call; END \$\$"],
);

for my $case (@cases)
{
    my ($name, $sqlstate, $sql) = @{$case};
    my $offset  = $node->log_size;
    my $session = $node->session;
    my $reply   = $session->try_sql($sql);
    my $shown   = $node->sql('SELECT query FROM pg_stat_activity WHERE pid = ' . $session->pid);

    is($reply->{sqlstate}, $sqlstate, "$name: the outcome");

    # psql itself adds the line that the user typed.
    unlike($reply->{err} =~ s/^LINE \d+:.*//gmr, qr/$SECRET/, "$name: not in the error");
    unlike($node->log_text($offset),             qr/$SECRET/, "$name: not in the log");
    unlike($shown,                               qr/$SECRET/, "$name: not in pg_stat_activity");
    $session->quit;
}

for my $protocol (qw(extended prepared))
{
    $node->pgbench(
        q{SELECT dlq_set_secret('pay', 'key', :value)}, "--protocol=$protocol",
        '--transactions=2',                             "--define=value=$SECRET-$protocol"
    );
    is($node->sql('SELECT value FROM dlq.secret'), "$SECRET-$protocol", "$protocol: it is stored");
}

# A call that waits is on show for as long as it waits.
my ($holder, $waiter) = ($node->session, $node->session);
$holder->sql(q{BEGIN; SELECT dlq_pause('pay')});
$waiter->send_sql("SELECT $call");
my $activity = 'FROM pg_stat_activity WHERE pid = ' . $waiter->pid;
$node->poll_until("SELECT wait_event_type = 'Lock' $activity");
like($node->sql("SELECT query $activity"), qr/^<statement withheld/, 'a waiting call is withheld');
$holder->sql('ROLLBACK');
ok($waiter->result->{ok}, 'and goes through');

$waiter->sql(q{SELECT 'an ordinary statement'});
like($node->log_text, qr/statement: SELECT 'an ordinary statement'/, 'other statements are logged');
unlike($node->log_text, qr/$SECRET/, 'the whole log is clean');
done_testing();
