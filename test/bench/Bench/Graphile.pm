# graphile-worker: its SQL functions, and the workers of graphile.js.
package Bench::Graphile;

use v5.36;

use IPC::Run ();

use Bench::Nginx;
use Dlq::Util qw(run_ok);

my @WORKER = qw(node test/bench/graphile.js);
my $COUNT  = 'SELECT count(*) FROM graphile_worker.jobs';

sub _node ($t, @arguments) { return run_ok([@WORKER, @arguments], env => { $t->env }) }

sub _make_batches ($t)
{
    my $key = $t->option('keys') ? 'key' : 'NULL';
    _node($t, 'migrate');
    $t->sql(<<~"SQL");
        CREATE TABLE source (specs graphile_worker.job_spec[]);
        ALTER TABLE source ALTER specs SET STORAGE EXTERNAL;
        INSERT INTO source
        SELECT array_agg(('job', payload::json, NULL, NULL, NULL, $key, NULL, NULL)::graphile_worker.job_spec)
        FROM input GROUP BY (n - 1) / 5000;
        SQL
    return 'SELECT count(*) FROM source, graphile_worker.add_jobs(specs)';
}

sub batch ($t) { return $t->time_sql(_make_batches($t))->expect($COUNT) }

sub enqueue ($t)
{
    _node($t, 'migrate');
    $t->sql('CREATE TABLE source AS SELECT payload::json, key FROM input');
    $t->sql('ALTER DATABASE :"DBNAME" SET plan_cache_mode = force_generic_plan');
    return $t->time_sql(
        q{SELECT count(graphile_worker.add_job('job', payload, job_key => key)) FROM source})
      ->expect($COUNT);
}

sub latency ($t)
{
    my %env = $t->env;
    local @ENV{ keys %env } = values %env;
    my $out    = q{};
    my $worker = IPC::Run::start([@WORKER, 'latency', $t->jobs],
        \undef, \$out, IPC::Run::timeout($Dlq::Util::TIMEOUT));
    $worker->pump until $out =~ s/^listening\n//;
    $t->send_singly(q{SELECT FROM graphile_worker.add_job('job', %s::json)});
    $worker->finish;
    return $t->record_delays(split q{ }, $out);
}

sub http ($t)
{
    $t->sql(_make_batches($t));
    my $nginx = Bench::Nginx->new;
    $t->measure(sub { _node($t, 'http', $t->jobs, $t->option('in_flight'), $nginx->url) });
    $nginx->expect_posts($t->jobs);
    return $t->expect($COUNT, 0);
}

1;
