# Runs the pg_regress and isolation files listed in DLQ_REGRESS, each in a fresh database, as TAP.
use v5.36;

use File::Basename qw(dirname fileparse);
use File::Path     qw(make_path);
use Test::More;

use Dlq::Cluster;
use Dlq::Util qw(capture run_ok);

my $OUT     = 'test/out';
my $DRIVERS = dirname(run_ok(['pg_config', '--pgxs'])) . '/../test';
my %DRIVER  = (
    '.sql'  => "$DRIVERS/regress/pg_regress",
    '.spec' => "$DRIVERS/isolation/pg_isolation_regress",
);
my $BINDIR = run_ok(['pg_config', '--bindir']);

# Roles and settings belong to the cluster, so they would reach the next file.
sub reset_cluster ($node)
{
    $node->poll_until('SELECT true');
    $node->sql(<<~'SQL', db => 'template1');
        SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database
        WHERE oid >= 16384 \gexec
        SELECT format('DROP OWNED BY %1$I', rolname), format('DROP ROLE %1$I', rolname)
        FROM pg_roles WHERE oid >= 16384 \gexec
        SQL
    return;
}

sub explain_failure ($name, $driver_output)
{
    my ($result, $expected) = ("$OUT/results/$name.out", "expected/$name.out");
    return diag($driver_output) if !-e $result;
    return diag("$expected is missing. Read $result and, if it is right, copy it there.")
      if !-e $expected;

    my @diff = split /^/, capture(['diff', '-u', $expected, $result])->{out};
    splice @diff, 200, @diff, "... the rest is in $result\n" if @diff > 200;
    return diag(@diff ? @diff : $driver_output);
}

make_path($OUT);

# Where the drivers look for expected files differs between versions.
symlink '../../expected', "$OUT/expected";

my $node = Dlq::Cluster->new('regress', conf => 'dlq.enabled = off', extension => 0)->start;
for my $file (split q{ }, $ENV{DLQ_REGRESS})
{
    my ($name, undef, $suffix) = fileparse($file, keys %DRIVER);
    unlink "$OUT/results/$name.out";
    my $run = capture(
        [
            $DRIVER{$suffix},      "--bindir=$BINDIR",
            '--inputdir=test',     "--outputdir=$OUT",
            '--dbname=regression', '--load-extension=dlq',
            $name
        ],
        env => { $node->env }
    );
    ok($run->{ok}, $file) or explain_failure($name, $run->{out} . $run->{err});
    reset_cluster($node);
}
done_testing();
