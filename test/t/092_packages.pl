# From a git clone, the PGXN archive and the Debian package, dlq installs into a server that has
# never had it, and the README's example runs.
use v5.36;

use File::Find qw(find);
use JSON::PP   qw(decode_json);
use Test::More;

use Dlq::Cluster;
use Dlq::Manual qw(run_page);
use Dlq::Util   qw(capture run_ok server_dir slurp);

my $work      = server_dir();
my $stage     = "$work/server";
my ($version) = slurp('dlq.control') =~ /^default_version = '(.*)'/m;
my $bindir    = run_ok([$ENV{PG_CONFIG}, '--bindir']);

# Optimising would only make the builds slow.
local @ENV{qw(COPT GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM)} = ('-O0 -g0', '/dev/null', '/dev/null');
delete local @ENV{qw(GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE)};

sub make ($dir, @arguments)
{
    return run_ok(['make', '-j2', @arguments], dir => $dir, timeout => 300);
}

sub uninstall ()
{
    find(sub { unlink if /^dlq(?:\.so|\.control|--.*\.sql)$/ }, $stage);
    return;
}

sub follow_readme ($name, $readme)
{
    local $ENV{PATH} = "$stage$bindir:$ENV{PATH}";
    my $node =
      Dlq::Cluster->new($name, conf => q{shared_preload_libraries = ''}, extension => 0)->start;
    like($node->sql(q{SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'}),
        qr/^\Q$stage/, "$name: the server is the new copy");

    my ($preload) = slurp($readme) =~ /psql -c "(ALTER SYSTEM [^"]+)"/;
    like(
        $node->try_sql('CREATE EXTENSION dlq')->{err},
        qr/HINT: .*\Q$preload/,
        "$name: a reader who skips a command is told it"
    );
    $node->sql($preload);
    $node->restart;
    ok(run_page($readme, node => $node), "$name: the example runs");
    $node->stop;
    return uninstall();
}

run_ok(['test/tools/copy-server', $stage]);
uninstall();

# A repository of the tree as it stands, committed or not.
my @git = ('git', "--git-dir=$work/origin.git");
run_ok([@git, qw(init --bare)]);
run_ok([@git, qw(--work-tree=. add --all)]);
run_ok([@git, qw(--work-tree=. -c user.name=test -c user.email= commit --message=snapshot)]);

my $clone = "$work/clone";
run_ok([qw(git clone), "file://$work/origin.git", $clone]);
make($clone);
make($clone, 'install', "DESTDIR=$stage");
follow_readme('clone', "$clone/README.md");

make($clone, 'dist');
run_ok(['unzip', '-q', "$clone/dlq-$version.zip", '-d', $work]);
my $archive = "$work/dlq-$version";
my $meta    = decode_json(slurp("$archive/META.json"));
is("$meta->{version} $meta->{provides}{dlq}{version}", "$version $version", 'META.json is current');
ok($meta->{$_}, "META.json has $_, as PGXN requires")
  for qw(name abstract maintainer license meta-spec);
ok(-e "$archive/$meta->{provides}{dlq}{$_}", "its $_ is in the archive") for qw(file docfile);
make($archive);
make($archive, 'install', "DESTDIR=$stage");
follow_readme('archive', "$archive/README.md");

if (my ($major) = $bindir =~ m{^/usr/lib/postgresql/(\d+)/bin$})
{
    make($archive, 'deb');
    my ($deb) = glob "$archive/postgresql-$major-dlq_$version-1_*.deb";
    like(
        run_ok([qw(dpkg-deb --field), $deb, 'Depends']),
        qr/^postgresql-$major, .*libcurl/,
        'the package needs its server and libcurl'
    );
    run_ok([qw(dpkg-deb --extract), $deb, $stage]);
    follow_readme('deb', "$stage/usr/share/doc/postgresql-$major-dlq/README.md");
}
else
{
    like(
        capture([qw(make deb)], dir => $archive)->{err},
        qr/needs a PostgreSQL from Debian packages/,
        'make deb refuses another server'
    );
}
is(run_ok([qw(git status --porcelain)], dir => $clone), q{}, 'git ignores what make leaves');

done_testing();
