# The files in docs/monitoring, from the database through sql_exporter into a real Prometheus.
use v5.36;
use Test::More;
use HTTP::Tiny;
use JSON::PP qw(decode_json);
use Dlq::Cluster;
use Dlq::Util qw(capture free_port slurp spawn wait_until write_file);

my $DOCS = 'docs/monitoring';
my ($exporter, $prometheus) = map { '127.0.0.1:' . free_port() } 1 .. 2;
my $node = Dlq::Cluster->new->start;
$node->sql(<<~'SQL');
    CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
    CREATE TABLE fixed ();
    CREATE FUNCTION work(jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN IF NOT EXISTS (TABLE public.fixed) THEN RAISE 'not yet'; END IF; END $$;
    SELECT dlq_define_queue('say "hi" \o/', handler => 'work', escalate_after => '1ms');
    SELECT dlq_enqueue_batch('say "hi" \o/', '[1, 2, 3]');
    SQL
$node->poll_until('SELECT count(*) FROM dlq.dead_letters', 3);
$node->sql(<<~'SQL');
    INSERT INTO fixed DEFAULT VALUES;
    SELECT dlq_replay((SELECT job_id FROM dlq.dead_letters LIMIT 1), 'fixed');
    SQL
$node->poll_until('SELECT state FROM dlq.replays', 'finished');

sub promtool ($input, @arguments)
{
    my $run = capture(['promtool', @arguments], in => $input);
    return ok($run->{ok}, "promtool @arguments") || diag($run->{out}, $run->{err});
}

my $text = $node->sql('SELECT dlq_metrics()', user => 'monitor');
promtool($text, qw(check metrics));
promtool(q{},   qw(check config), "$DOCS/prometheus.yml");
promtool(q{},   qw(test rules test/monitoring/rules_test.yml));

# Only addresses and intervals differ from the documented files.
my $dir  = $node->dir;
my $url  = "postgres://monitor\@/postgres?host=$dir&port=" . $node->port . '&sslmode=disable';
my %file = map { $_ => slurp("$DOCS/$_.yml") =~ s/interval: 30s/interval: 1s/r }
  qw(sql_exporter prometheus rules);
$file{sql_exporter} =~ s{postgres://\S+}{$url};
$file{prometheus}   =~ s/localhost:9237/$exporter/;
write_file("$dir/$_.yml", $file{$_}) for keys %file;

my @servers = map { spawn([qw(setpriv --pdeathsig KILL), @{$_}], "$dir/monitoring.log") } (
    [
        'prometheus-sql-exporter', "-config.file=$dir/sql_exporter.yml",
        "-web.listen-address=$exporter"
    ],
    [
        'prometheus',                    "--config.file=$dir/prometheus.yml",
        "--storage.tsdb.path=$dir/tsdb", "--web.listen-address=$prometheus"
    ]
);

my $http = HTTP::Tiny->new(map { $_ => undef } qw(proxy http_proxy https_proxy));

sub series ($query)
{
    my $reply = $http->post_form("http://$prometheus/api/v1/query", { query => $query });
    return $reply->{success} ? @{ decode_json($reply->{content})->{data}{result} } : ();
}

wait_until(sub { "a scrape\n" . slurp("$dir/monitoring.log") }, sub { series('dlq_enabled') });
my %names = map { $_ => 1 } $text =~ /^# TYPE (\w+)/gm;
is_deeply({ map { $_->{metric}{__name__} => 1 } series('{__name__=~"dlq_.*"}') },
    \%names, 'every metric arrives under its own name');
my ($open) = series('dlq_cases{state="open"}');
is("$open->{metric}{queue}: $open->{value}[1]", 'say "hi" \o/: 2', 'with its labels and value');

is_deeply([grep { !$names{$_} } map { /\b(dlq_\w+)/g } $file{rules} =~ /expr: (.*)/g],
    [], 'the rules use only metrics that exist');
for my $panel (@{ decode_json(slurp("$DOCS/dashboard.json"))->{panels} })
{
    my @empty = grep { !series($_->{expr} =~ s/\$\w+/.*/gr) } @{ $panel->{targets} };
    is_deeply(\@empty, [], "panel $panel->{title} has data");
}

kill 'KILL', @servers;
waitpid $_, 0 for @servers;
done_testing();
