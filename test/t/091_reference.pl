# The manual agrees with the catalog, and its links lead somewhere.
use v5.36;

use File::Basename qw(dirname);
use Test::More;

use Dlq::Cluster;
use Dlq::Reference qw(reference);
use Dlq::Util      qw(slurp);

my $node  = Dlq::Cluster->new('main')->start;
my @pages = glob '*.md docs/*.md examples/*.md src/*.md';

is_deeply(
    [split /\n/, slurp('docs/reference.md')],
    [split /\n/, reference($node)],
    'docs/reference.md is what "make reference" writes'
);

my %is_function = map  { $_ => 1 } split /\n/, $node->sql('SELECT proname FROM pg_proc');
my @unknown     = grep { !$is_function{$_} } map { slurp($_) =~ /`(dlq_\w+)\(/g } @pages;
is("@unknown", q{}, 'each function that a page calls exists');

sub has_heading ($path, $anchor)
{
    my @anchors = map { lc s/[^\w -]//gr =~ tr/ /-/r } slurp($path) =~ /^#+ (.*)/gm;
    return grep { $_ eq $anchor } @anchors;
}

my @broken;
for my $page (@pages)
{
    for my $link (grep { !/^https?:/ } (slurp($page) =~ s/^```.*?^```$//gmsr) =~ /\]\(([^)\s]+)\)/g)
    {
        my ($file, $anchor) = split /#/, $link;
        my $path = $file eq q{} ? $page : dirname($page) . "/$file";
        push @broken, "$page: $link" if !-e $path || ($anchor && !has_heading($path, $anchor));
    }
}
is(join("\n", @broken), q{}, 'no link is broken');

my $readme = slurp('README.md');
is(join(q{ }, grep { index($readme, "($_)") < 0 } glob 'docs/*.md'),
    q{}, 'the README lists every page');

done_testing();
