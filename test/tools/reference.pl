# Rewrites docs/reference.md from the catalog of the current build.
use v5.36;

use Dlq::Cluster;
use Dlq::Reference qw(reference);
use Dlq::Util      qw(write_file);

write_file('docs/reference.md', reference(Dlq::Cluster->new('reference')->start));
