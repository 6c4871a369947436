# Every SQL example in the manual runs, and gives what the page shows. PAGES="a.md b.md" picks pages.
use v5.36;

use Test::More;

use Dlq::Cluster;
use Dlq::Manual qw(run_page);
use Dlq::PaymentService;
use Dlq::Util qw(slurp);

my @pages = $ENV{PAGES} ? split q{ }, $ENV{PAGES} : ('README.md', glob 'docs/*.md');
my $node  = Dlq::Cluster->new('main', conf => q{dlq.allowed_networks = '127.0.0.1'})->start;

# Removes what a page may have left in the cluster.
my $CLEAN = <<'SQL';
SELECT format('DROP DATABASE %I (FORCE)', datname) FROM pg_database
WHERE datname <> 'postgres' AND NOT datistemplate \gexec
SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE rolname !~ '^(pg_|postgres$)' \gexec
ALTER SYSTEM RESET ALL;
SELECT pg_reload_conf();
SQL

for my $page (@pages)
{
    my $text = slurp($page);
    if (my ($test) = $text =~ /^<!-- test: (\S+) -->$/m)
    {
        like(slurp($test), qr/\Q$page/, "$page is run by $test");
        next;
    }
    next if $text !~ /^```sql$/m;

    $node->sql('CREATE DATABASE manual');
    $node->sql('CREATE EXTENSION dlq', db => 'manual');
    eval { run_page($page, node => $node, db => 'manual', mock => Dlq::PaymentService->start); 1 }
      or fail("$page: $@");
    $node->sql($CLEAN);
}

done_testing();
