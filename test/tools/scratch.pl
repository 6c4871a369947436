# scratch.pl start|stop|psql: a cluster with the current build that outlives the command.
use v5.36;

use Dlq::Cluster;

my $action = shift;
my $node   = Dlq::Cluster->new('scratch', keep_in => "$ENV{DLQ_STAGE}/scratch");
my %env    = $node->env;

if ($action eq 'psql')
{
    $node->start if !$node->pid;
    local @ENV{ keys %env } = values %env;
    exec 'psql' or die "psql: $!\n";
}

$node->destroy;
if ($action eq 'start')
{
    $node = Dlq::Cluster->new('scratch', keep_in => $node->dir)->start;
    say 'Running. Connect with "make psql", or after:';
    say '  export ',   join q{ },       map { "$_=$env{$_}" } sort keys %env;
    say 'The log is ', $node->log_file, '. "make stop" removes it all.';
}
