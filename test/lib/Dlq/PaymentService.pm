# A mock payment service on loopback. It keeps its own ledger and never deduplicates.
#
#   my $pay = Dlq::PaymentService->start;    # options: host, port, seed, certificate
#   $pay->url('/charges');              # it stops when $pay goes, or when this process dies
#   $pay->rules({ fault => 'lost_reply', method => 'POST', times => 1 });
#   $pay->ledger('charges');            # the records, in order
#   $pay->requests($skip);              # method, target, headers, body, connection, at
#   $pay->stats;                        # requests, held, connections (that brought one), accepted
#   $pay->release;                      # answers the calls that are stalled
#
# POST /charges, like any other path and any method but GET, adds a record to the book of that name
# and answers with it: the body's fields, an id, and the Idempotency-Key as "key". A POST to
# /refunds whose field "charge" is an id also marks that charge as refunded.
# GET /charges?key=K answers with the array of records whose fields equal the query's.
# Under /v1/ the books are the same, and that array comes as {"data": [...]}.
#
# rules() replaces all rules; the first that fits a request applies. A rule picks requests by
#   method, path (a prefix), containing (text in the body), times, rate (0 to 1, seeded)
# and either names a fault
#   no record:   reset, stall, error (500), busy (503 with Retry-After), throttle (429)
#   recorded:    hang_up, lost_reply, timeout, late_error (500), odd_bytes, endless
# or spells one out:
#   status, headers, json | body (bytes; with repeat => N) | echo (the request) | raw (all bytes),
#   apply (record it? by default for a 2xx), delay (seconds), end (close, reset, stall, endless),
#   sent (how many bytes of the reply go out before that end)
# Other programs POST the rules as a JSON array to /_/rules, and GET /_/ledger or /_/stats.
#
# For HTTPS, with $ca->{file} as dlq.ca_file:
#   my $ca = Dlq::PaymentService::authority();
#   Dlq::PaymentService->start(certificate => Dlq::PaymentService::certificate($ca, 'IP:127.0.0.1'));
package Dlq::PaymentService;

use v5.36;

use Carp           qw(croak);
use File::Basename qw(dirname);
use File::Spec;
use File::Temp qw(tempdir);
use HTTP::Tiny;
use IPC::Open2 qw(open2);
use JSON::PP   qw(decode_json encode_json);

my $PROGRAM = File::Spec->rel2abs(dirname(__FILE__) . '/payment_service.pl');

sub start ($class, %option)
{
    my $host = $option{host} // '127.0.0.1';
    my $tls  = $option{certificate};
    my @arguments =
      ('--tethered', '--host', $host, '--port', $option{port} // 0, '--seed', $option{seed} // 1);
    push @arguments, '--cert', $tls->{file}, '--key', $tls->{key} if $tls;

    my $pid = open2(my $output, my $tether, 'sh', '-c', 'ulimit -Sn "$(ulimit -Hn)"; exec "$@"',
        'sh', $^X, $PROGRAM, @arguments);
    my $port = readline($output) // croak 'the payment service did not start';
    chomp $port;
    return bless {
        pid    => $pid,
        parent => $$,
        tether => $tether,
        port   => $port,
        origin => ($tls ? 'https' : 'http') . "://$host:$port",
    }, $class;
}

sub stop ($self)
{
    return if !$self->{pid} || $self->{parent} != $$;
    local ($?, $!) = (0, 0);
    kill 'TERM', $self->{pid};
    waitpid delete $self->{pid}, 0;
    return;
}

sub DESTROY ($self)
{
    return $self->stop;
}

sub port ($self)
{
    return $self->{port};
}

sub url ($self, $path = q{})
{
    return $self->{origin} . $path;
}

sub control ($self, $command, $value = [])
{
    my $client =
      HTTP::Tiny->new(verify_SSL => 0, map { $_ => undef } qw(proxy http_proxy https_proxy));
    my $reply = $client->post($self->url("/_/$command"), { content => encode_json($value) });
    croak "payment service: $reply->{status} $reply->{content}" if !$reply->{success};
    return decode_json($reply->{content});
}

sub rules ($self, @rules)
{
    return $self->control('rules', \@rules);
}

sub ledger ($self, $book = 'charges')
{
    return @{ $self->control('ledger')->{$book} // [] };
}

sub requests ($self, $skip = 0)
{
    return @{ $self->control('requests', [$skip]) };
}

sub stats ($self)
{
    return $self->control('stats');
}

sub release ($self)
{
    return $self->control('release');
}

sub _issue (@arguments)
{
    my $directory = tempdir(CLEANUP => 1);
    my %files     = (file => "$directory/cert.pem", key => "$directory/key.pem");
    chmod 0755, $directory;    # the server may run as another user
    system(
        'sh',   '-c', 'exec "$@" 2>/dev/null',
        'sh',   qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2),
        '-out', $files{file}, '-keyout', $files{key}, @arguments
      ) == 0
      or croak 'openssl could not make a certificate';
    return \%files;
}

sub authority ()
{
    return _issue('-subj', '/CN=dlq test authority');
}

sub certificate ($authority, $names)
{
    return _issue(
        '-subj',   '/CN=dlq test service', '-CA',     $authority->{file},
        '-CAkey',  $authority->{key},      '-addext', "subjectAltName=$names",
        '-addext', 'basicConstraints=CA:FALSE'
    );
}

1;
