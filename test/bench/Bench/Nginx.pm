# nginx on loopback, as the destination of POSTs. Its access log shows what really arrived.
package Bench::Nginx;

use v5.36;

use Carp       qw(croak);
use List::Util qw(max uniq);

use Dlq::Util qw(free_port server_dir slurp spawn unprivileged wait_until write_file);

sub new ($class)
{
    my ($dir, $port) = (server_dir(), free_port());
    my $temp_paths = join "\n",
      map { "${_}_temp_path temp;" } qw(client_body proxy fastcgi uwsgi scgi);
    write_file("$dir/large",      'x' x 2**20);
    write_file("$dir/nginx.conf", <<~"CONF");
        daemon off;
        master_process off;
        pid nginx.pid;
        events { worker_connections 4096; }
        http {
            $temp_paths
            log_format posts '\$http_idempotency_key \$status \$content_length \$connections_active';
            access_log access.log posts buffer=256k;
            keepalive_requests 10000000;
            server {
                listen 127.0.0.1:$port backlog=4096;
                location = /hook { default_type application/json; return 200 '{"ok": true}'; }
                location = /large { root .; limit_rate 256k; error_page 405 =200 /large; }
            }
        }
        CONF
    my @command = (qw(setpriv --pdeathsig TERM nginx -e stderr -c nginx.conf -p), $dir);
    my $pid     = spawn([unprivileged(@command)], "$dir/log");
    wait_until(sub { 'nginx: ' . slurp("$dir/log") }, sub { -s "$dir/nginx.pid" }, 10);
    return bless { dir => $dir, port => $port, pid => $pid }, $class;
}

# /hook answers at once; /large sends 1 MiB slowly.
sub url ($self, $path = '/hook') { return "http://127.0.0.1:$self->{port}$path" }

sub stop ($self)
{
    my $pid = delete $self->{pid} or return;
    local $? = 0;
    kill 'TERM', $pid;
    waitpid $pid, 0;
    return;
}

sub DESTROY ($self) { return $self->stop }

# Stops, checks that each job arrived once with its body, and returns the most open connections.
sub expect_posts ($self, $jobs)
{
    $self->stop;
    my @posts = map { [split] } split /\n/, slurp("$self->{dir}/access.log");
    my $keys  = uniq map { $_->[0] } grep { $_->[1] == 200 && $_->[2] > 150 } @posts;
    croak "the work was not done: $keys keys in ", scalar @posts, " POSTs for $jobs jobs"
      if $keys != $jobs || @posts != $jobs;
    return max map { $_->[3] } @posts;
}

1;
