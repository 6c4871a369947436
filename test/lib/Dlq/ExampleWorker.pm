# One of the pull workers in examples/, as a process that ends with the test.
package Dlq::ExampleWorker;

use v5.36;

use File::Spec;
use File::Temp ();
use POSIX      qw(WNOHANG);

use Dlq::Util qw(slurp spawn wait_until);

my %COMMAND = (
    node   => ['node',       File::Spec->rel2abs('examples/node/worker.js')],
    python => [$ENV{PYTHON}, File::Spec->rel2abs('examples/python/worker.py')],
);

sub start ($class, $language, %env)
{
    local @ENV{ keys %env } = values %env;
    my $log = File::Temp->new;
    my $pid = spawn([qw(setpriv --pdeathsig KILL), @{ $COMMAND{$language} }], $log->filename);
    return bless { pid => $pid, log => $log }, $class;
}

sub output ($self)        { return slurp($self->{log}->filename) }
sub signal ($self, $name) { return kill $name, $self->{pid} }

# Waits for it to end, and gives its wait status.
sub status ($self)
{
    my $ended = sub { return waitpid($self->{pid}, WNOHANG) && [$?] };
    return wait_until(sub { "the worker to end:\n" . $self->output }, $ended)->[0];
}

1;
