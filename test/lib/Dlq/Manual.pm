# Runs the ```sql blocks of a Markdown page in one psql, as a reader would paste them, and checks
# the results that the page shows. CONTRIBUTING.md says how to write such a page.
package Dlq::Manual;

use v5.36;

use Carp     qw(croak);
use Exporter qw(import);
use JSON::PP qw(decode_json);
use Test::More;

use Dlq::Util qw(slurp wait_until);

our @EXPORT_OK = qw(run_page);

my $UUID     = qr/[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}/;
my $RULE     = qr/^-[-+]+$|^-\[ RECORD.*$/m;
my $MESSAGE  = qr/\A(?:ERROR|WARNING|NOTICE):/;
my $ELLIPSIS = qr/\xE2\x80\xA6/;

# Nothing is left that dlq's own workers would do at once. dlq.jobs shows a due probe as retrying.
my $IDLE = <<'SQL';
SELECT NOT EXISTS (
        SELECT FROM dlq.jobs j JOIN dlq.steps s USING (queue, step) JOIN dlq.queues q USING (queue)
        WHERE j.state IN ('ready', 'running') AND s.kind <> 'pull' AND NOT q.paused)
    AND NOT EXISTS (
        SELECT FROM dlq.outbox o JOIN dlq.queue q USING (queue_id)
        WHERE o.track & 3 = 1 AND (o.due_at <= now() OR o.track >> 2 & 3 IN (1, 2)) AND NOT q.paused)
    AND NOT EXISTS (
        SELECT FROM dlq.replays r WHERE r.state = 'running' AND NOT EXISTS (
            SELECT FROM dlq.jobs j JOIN dlq.steps s USING (queue, step)
            WHERE j.replay_id = r.replay_id AND j.state IN ('ready', 'running') AND s.kind = 'pull')
        AND NOT EXISTS (SELECT FROM dlq.queues WHERE paused))
    OR NOT current_setting('dlq.enabled')::boolean OR pg_is_in_recovery()
SQL

# The page as a list of {kind, text, line}. A sql block gets the output that follows it as shown.
sub _parts ($page)
{
    my @parts;
    while ($page =~ /^```(\w*)\n(.*?)^```\n|^<!-- (\w+):\s(.*?)\s*-->\n/gms)
    {
        my ($start, $end) = ($-[0], $+[0]);
        my %part  = (kind => $1 // $3, text => $2 // $4, is_block => defined $1, end => $end);
        my $above = $parts[-1];
        $part{line} = 1 + (substr($page, 0, $start) =~ tr/\n//);
        if (   $part{kind} eq 'text'
            && ($part{text} =~ $RULE || $part{text} =~ $MESSAGE)
            && $above
            && $above->{kind} eq 'sql'
            && substr($page, $above->{end}, $start - $above->{end}) !~ /\S/)
        {
            $above->{shown} = $part{text};
            next;
        }
        push @parts, \%part;
    }
    return @parts;
}

# psql's output without its padding, rules and row counts. An empty line ends each result.
sub _plain ($text)
{
    $text        =~ s/$RULE\n|^\(\d+ rows?\)$//gm;
    $text        =~ s/^(ERROR|WARNING|NOTICE):  [0-9A-Z]{5}:/$1:/gm;
    $text        =~ s/$UUID/<id>/g;
    $text        =~ s/\h+/ /g;
    $text        =~ s/^ | $//gm;
    return $text =~ s/\n*\z/\n\n/r;
}

sub _pattern ($shown)
{
    my $pattern = q{};
    for my $line (split /\n/, _plain($shown))
    {
        $pattern .=
          $line =~ /\A$ELLIPSIS\z/
          ? '(?:.+\n)*'
          : join('.*', map { quotemeta } split $ELLIPSIS, $line, -1) . '\n';
    }
    return $pattern;
}

sub _shows ($reply, $shown)
{
    my ($out, $err) = map { _plain($_) } @{$reply}{qw(out err)};
    for my $result (split /\n\n/, $shown)
    {
        my $pattern = _pattern($result);
        my $found   = $result =~ $MESSAGE ? $err =~ /^$pattern/gm : $out =~ /^$pattern\n/gm;
        return 0 if !$found;
    }
    return 1;
}

sub _connect ($self, $node)
{
    $self->{$_} = $node->session(db => $self->{db}) for qw(reader watcher);
    $self->{reader}->sql('\pset format aligned \pset tuples_only off');
    return;
}

sub _wait ($self, $sql)
{
    return wait_until("$self->{where}: $sql", sub { $self->{watcher}->sql($sql) eq 't' });
}

# No example reaches the host that it names.
sub _rewrite ($self, $text)
{
    my $origin = $self->{mock} && $self->{mock}->url;
    $text =~ s{\bhttps?://[\w.:@\[\]-]*}{$origin // croak 'the page needs a mock'}gie;
    return $self->{rewrite} ? $self->{rewrite}->($text) : $text;
}

sub _run_block ($self, $part)
{
    my $shown = $self->_rewrite($part->{shown} // q{});
    $self->_wait($IDLE)
      if $self->{watcher}->sql(q{SELECT to_regclass('dlq.jobs') IS NOT NULL}) eq 't';

    my $reply  = $self->{reader}->try_sql($self->_rewrite($part->{text}));
    my $errors = () = $reply->{err} =~ /^(?:ERROR|FATAL|error|invalid command)\b/gm;
    my $wanted = () = $shown        =~ /^ERROR:/gm;
    return 1
      if ok(($reply->{ok} || $wanted) && $errors == $wanted && _shows($reply, $shown),
        $self->{where});
    diag("$part->{text}\ngave:\n$reply->{out}\n$reply->{err}\n",
        $shown && "and the page shows:\n$shown");
    return 0;
}

# Runs a page up to its first failure, and says whether there was none. Options: node, db, mock (a
# PaymentService for every URL), nodes (by name, for "on"), rewrite (code that edits each block),
# hooks (by name: code for other comments and for blocks in other languages, given their text).
sub run_page ($path, %option)
{
    my $self = bless {%option}, __PACKAGE__;
    my %do   = (
        run  => sub ($sql) { $self->{reader}->sql($self->_rewrite($sql)) },
        wait => sub ($sql) { $self->_wait($sql) },
        mock => sub ($rules) { $self->{mock}->rules(@{ decode_json("[$rules]") }) },
        test => sub ($file) { },
        on   => sub ($name) { $self->_connect($self->{nodes}{$name}) },
        %{ $option{hooks} // {} },
    );
    $self->_connect($option{node});
    for my $part (_parts(slurp($path)))
    {
        $self->{where} = "$path:$part->{line}";
        if    ($part->{kind} eq 'sql')        { $self->_run_block($part) or return 0 }
        elsif (my $do = $do{ $part->{kind} }) { $do->($part->{text}) }
        elsif (!$part->{is_block})            { croak "$self->{where}: no such comment" }
    }
    return 1;
}

1;
