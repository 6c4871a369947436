#!/usr/bin/perl
# A payment service on loopback that keeps its own ledger and never deduplicates.
# PaymentService.pm starts it and explains it. By hand:
#   payment_service.pl [--host 127.0.0.1] [--port 0] [--cert FILE --key FILE] [--seed N] [--tethered]
# It prints its port when it is ready. With --tethered it exits when its standard input closes.
use v5.36;

use Carp         qw(croak);
use Getopt::Long qw(GetOptions);
use IO::Socket::IP;
use JSON::PP;
use List::Util  qw(all first max min);
use Socket      qw(IPPROTO_TCP SOL_SOCKET SO_LINGER TCP_NODELAY);
use Time::HiRes qw(time);

my $KEPT_REQUESTS = 20_000;
my $CHUNK         = 65_536;
my %FAULTS        = (
    reset      => { apply => 0, end    => 'reset' },
    hang_up    => { apply => 1, end    => 'close' },
    lost_reply => { apply => 1, end    => 'reset' },
    stall      => { apply => 0, end    => 'stall' },
    timeout    => { apply => 1, end    => 'stall' },
    error      => { apply => 0, status => 500 },
    late_error => { apply => 1, status => 500 },
    busy       => { apply => 0, status => 503, headers => { 'Retry-After' => 0 } },
    throttle   => { apply => 0, status => 429 },
    odd_bytes  => { apply => 1, body   => "{\"id\": \"\x00\xff\xfe\"}" },
    endless    => { apply => 1, end    => 'endless' },
);

my %option = (host => '127.0.0.1', port => 0, seed => 1);
my $json   = JSON::PP->new->utf8->canonical->allow_nonref;
my (%clients, %ledger, %by_key, @requests, @rules);
my %stats = (accepted => 0, connections => 0, requests => 0);

sub unescape ($text)
{
    $text =~ tr/+/ /;
    $text =~ s/%([[:xdigit:]]{2})/chr hex $1/ge;
    utf8::decode($text);
    return $text;
}

sub form_fields ($text)
{
    return { map { unescape($_) } map { /\A([^=]*)=?(.*)\z/s } split /&/, $text };
}

sub body_fields ($request)
{
    if (($request->{headers}{'content-type'} // q{}) =~ /form/)
    {
        # A form has only text, and a payment service answers with a number.
        my $fields = form_fields($request->{body});
        $fields->{amount} += 0 if ($fields->{amount} // q{}) =~ /\A\d+\z/;
        return $fields;
    }
    my $value = eval { $json->decode($request->{body}) };
    return ref $value eq 'HASH' ? $value : {};
}

sub add_entry ($book, $request)
{
    my $entries = $ledger{$book} //= [];
    my $entry   = {
        %{ body_fields($request) },
        id  => substr($book, 0, 2) . '_' . (@{$entries} + 1),
        key => $request->{headers}{'idempotency-key'} // q{},
    };
    push @{$entries},                          $entry;
    push @{ $by_key{$book}{ $entry->{key} } }, $entry;
    if (   $book eq 'refunds'
        && ($entry->{charge} // q{}) =~ /\Ach_(\d+)\z/
        && $ledger{charges}[$1 - 1])
    {
        $ledger{charges}[$1 - 1]{refunded} = JSON::PP::true;
    }
    return $entry;
}

sub find_entries ($book, $query)
{
    my $wanted     = form_fields($query);
    my $candidates = defined $wanted->{key} ? $by_key{$book}{ $wanted->{key} } : $ledger{$book};
    my $fits       = sub ($entry) {
        return all { ($entry->{$_} // q{}) eq $wanted->{$_} } keys %{$wanted};
    };
    return [grep { $fits->($_) } @{ $candidates // [] }];
}

sub serve ($request)
{
    my ($versioned, $book, $query) = $request->{target} =~ m{\A(/v1)?/([^/?]*)[^?]*[?]?(.*)\z}s;
    return add_entry($book, $request) if $request->{method} ne 'GET';
    my $found = find_entries($book, $query);
    return $versioned ? { object => 'list', data => $found } : $found;
}

sub held_clients ()
{
    return grep { $_->{held} } values %clients;
}

sub requests_after ($skip)
{
    return [@requests[$skip .. $#requests]];
}

sub control ($request, $command)
{
    return \%ledger                                                      if $command eq 'ledger';
    return requests_after($json->decode($request->{body} || '[0]')->[0]) if $command eq 'requests';
    return { %stats, held => scalar held_clients() }                     if $command eq 'stats';
    if ($command eq 'rules')
    {
        @rules = map { +{ %{ $FAULTS{ $_->{fault} // q{} } // {} }, %{$_} } }
          @{ $json->decode($request->{body}) };
    }
    if ($command eq 'release')
    {
        $_->{due} = 0 for held_clients();
    }
    return {};
}

sub rule_fits ($rule, $request)
{
    return
         ($rule->{times} // 1) > 0
      && ($rule->{method} // $request->{method}) eq $request->{method}
      && index($request->{target}, $rule->{path}       // q{}) == 0
      && index($request->{body},   $rule->{containing} // q{}) >= 0
      && rand() < ($rule->{rate} // 1);
}

sub reply_text ($rule, $value)
{
    return $rule->{raw} if defined $rule->{raw};

    my $body    = $rule->{body} // $json->encode(exists $rule->{json} ? $rule->{json} : $value);
    my %headers = ('Content-Type' => 'application/json', %{ $rule->{headers} // {} });
    $body x= $rule->{repeat} // 1;
    $headers{'Content-Length'} //= length $body if ($rule->{end} // q{}) ne 'endless';
    return join "\r\n", 'HTTP/1.1 ' . ($rule->{status} // 200) . ' Mock',
      (map { "$_: $headers{$_}" } sort keys %headers), q{}, $body;
}

sub answer ($client, $request)
{
    if ($request->{target} =~ m{\A/_/(\w+)})
    {
        $client->{out} .= reply_text({}, control($request, $1));
        return;
    }
    $stats{connections}++ if !$client->{number};
    $request->{connection} = $client->{number} //= $stats{connections};
    $request->{at}         = time;
    push @requests, $request if $stats{requests}++ < $KEPT_REQUESTS;

    my $rule = (first { rule_fits($_, $request) } @rules) // {};
    $rule->{times}-- if defined $rule->{times};
    my $applies = $rule->{apply} // ($rule->{status} // 200) < 300;
    my $value   = $applies ? serve($request) : { error => { code => 'mock_fault' } };
    $value = $request if $rule->{echo};

    my $end   = $rule->{end} // q{};
    my $reply = reply_text($rule, $value);
    utf8::downgrade($reply);
    my $early = $rule->{sent}
      // ($end eq 'endless' || !($end || $rule->{delay}) ? length $reply : 0);
    $client->{out} .= substr $reply, 0, $early, q{};
    $client->{end} = $end;
    if ($end eq 'stall' || $rule->{delay})
    {
        $client->{held} = { rest => $reply };
        $client->{due}  = $rule->{delay} ? time + $rule->{delay} : undef;
    }
    return;
}

sub take_request ($client)
{
    my $head_end = index $client->{in}, "\r\n\r\n";
    return if $head_end < 0;

    my ($first, @lines) = split /\r\n/, substr $client->{in}, 0, $head_end;
    my %headers = map { /\A([^:]*):\s*(.*)\z/s ? (lc $1, $2) : () } @lines;
    my $length  = $headers{'content-length'} // 0;
    return if length $client->{in} < $head_end + 4 + $length;

    my ($method, $target) = split q{ }, $first;
    my $whole = substr $client->{in}, 0, $head_end + 4 + $length, q{};
    return {
        method  => $method,
        target  => $target,
        headers => \%headers,
        body    => substr $whole,
        $head_end + 4
    };
}

sub drop ($client)
{
    delete $clients{ $client->{fd} };
    setsockopt $client->{socket}, SOL_SOCKET, SO_LINGER, pack 'ii', 1, 0
      if $client->{end} eq 'reset';
    $client->{socket}->close;
    return;
}

sub write_to ($client)
{
    $client->{out} = 'x' x $CHUNK if $client->{end} eq 'endless' && $client->{out} eq q{};
    while ($client->{out} ne q{})
    {
        my $written = syswrite $client->{socket}, $client->{out}, $CHUNK;
        return $!{EAGAIN} ? undef : drop($client) if !$written;
        substr $client->{out}, 0, $written, q{};
    }
    drop($client) if $client->{end} =~ /close|reset/ && !$client->{held};
    return;
}

sub read_from ($client)
{
    if ($client->{handshaking})
    {
        return $!{EAGAIN} ? undef : drop($client) if !$client->{socket}->accept_SSL;
        $client->{handshaking} = 0;
    }
    my $got = sysread $client->{socket}, $client->{in}, $CHUNK, length $client->{in};
    return !defined $got && $!{EAGAIN} ? undef : drop($client) if !$got;
    while (my $request = take_request($client))
    {
        answer($client, $request);
    }
    return write_to($client);
}

sub accept_clients ($listener, $tls)
{
    while (my $socket = $listener->accept)
    {
        my $fd = fileno $socket;
        $stats{accepted}++;
        $socket->blocking(0);
        setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
        if ($tls)
        {
            IO::Socket::SSL->start_SSL(
                $socket,
                SSL_server         => 1,
                SSL_reuse_ctx      => $tls,
                SSL_startHandshake => 0
            );
        }
        $clients{$fd} = {
            socket      => $socket,
            fd          => $fd,
            in          => q{},
            out         => q{},
            end         => q{},
            handshaking => !!$tls
        };
    }
    return;
}

# Sends the held replies that are due, and gives the seconds until the next one.
sub release_due ()
{
    my @timed = grep { defined $_->{due} } held_clients();
    for my $client (grep { $_->{due} <= time } @timed)
    {
        my $rest = delete($client->{held})->{rest};
        $client->{out} .= $rest if $client->{end} !~ /close|reset/;
        write_to($client);
    }
    return @timed ? max(0, min(map { $_->{due} } @timed) - time) : undef;
}

sub run ($listener, $tls)
{
    while (1)
    {
        my $pause = release_due();
        my ($readable, $writable) = (q{}, q{});
        vec($readable, $_, 1) = 1 for fileno $listener, keys %clients, $option{tethered} ? 0 : ();
        vec($writable, $_->{fd}, 1) = 1
          for grep { $_->{out} ne q{} || $_->{end} eq 'endless' } values %clients;
        next if select($readable, $writable, undef, $pause) <= 0;
        last if $option{tethered} && vec $readable, 0, 1;

        for my $fd (keys %clients)
        {
            read_from($clients{$fd}) if vec $readable, $fd, 1;
            write_to($clients{$fd}) if $clients{$fd} && vec $writable, $fd, 1;
        }
        accept_clients($listener, $tls) if vec $readable, fileno $listener, 1;
    }
    return;
}

GetOptions(\%option, qw(host=s port=i cert=s key=s seed=i tethered)) or croak 'bad arguments';
srand $option{seed};
local $SIG{PIPE} = 'IGNORE';

my $context;
if ($option{cert})
{
    require IO::Socket::SSL;
    $context = IO::Socket::SSL::SSL_Context->new(
        SSL_server    => 1,
        SSL_cert_file => $option{cert},
        SSL_key_file  => $option{key}
    ) or croak IO::Socket::SSL::errstr();
}
my $server = IO::Socket::IP->new(
    LocalHost => $option{host},
    LocalPort => $option{port},
    Listen    => 4096,
    ReuseAddr => 1
) or croak "cannot listen: $!";
$server->blocking(0);
STDOUT->printflush($server->sockport . "\n");
run($server, $context);
