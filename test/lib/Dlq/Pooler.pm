# PgBouncer in transaction mode, in front of a cluster and on a socket beside its own. Each
# transaction gets a new server connection. It stops when its object goes.
package Dlq::Pooler;

use v5.36;

use Dlq::Util qw(give_to_server spawn unprivileged write_file);

sub start ($class, $node, @users)
{
    my ($dir, $port) = ($node->dir, $node->port);
    my $self = bless { node => $node, port => $port + 1, owner => $$ }, $class;

    give_to_server(
        write_file("$dir/users.txt", join q{}, map { qq{"$_" ""\n} } 'postgres', @users));
    give_to_server(write_file("$dir/pgbouncer.ini", <<~"INI"));
        [databases]
        postgres = host=$dir port=$port
        [pgbouncer]
        unix_socket_dir = $dir
        listen_port = $self->{port}
        auth_type = trust
        auth_file = $dir/users.txt
        pool_mode = transaction
        server_lifetime = 0
        INI
    $self->{pid} =
      spawn([unprivileged(qw(setpriv --pdeathsig KILL pgbouncer), "$dir/pgbouncer.ini")],
        "$dir/pgbouncer.log");
    $node->poll_until('SELECT true', 't', connstr => $self->connstr);
    return $self;
}

sub connstr ($self) { return $self->{node}->connstr . " port=$self->{port}" }
sub env     ($self) { return ($self->{node}->env, PGPORT => $self->{port}) }

sub DESTROY ($self)
{
    return if $self->{owner} != $$;
    local $? = 0;
    kill 'KILL', $self->{pid};
    waitpid $self->{pid}, 0;
    return;
}

1;
