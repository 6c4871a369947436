# The results, as Markdown. $results->{row}{trial}{figure} lists one value for each round.
package Bench::Report;

use v5.36;

my %FORMAT = (
    rate => '%.0f/s',
    (map { $_ => '%.2f ms' } qw(p50 p99)),
    (map { $_ => '%.1f MB' } qw(memory half_size end_size)),
);

sub _median ($values)
{
    return if !$values;
    my @sorted = sort { $a <=> $b } @{$values};
    return ($sorted[$#sorted / 2] + $sorted[@sorted / 2]) / 2;
}

sub _show ($figure, $value)
{
    return q{} if !defined $value;
    return
      sprintf($FORMAT{$figure} // ($figure =~ /^dlq/ ? '%.0f µs' : '%.0f'), $value) =~
      s/(\d)(?=(?:\d{3})+\b)/$1,/gr;
}

sub _table_row (@cells) { return '| ' . join(' | ', @cells) . " |\n" }

sub _verdict ($is_met) { return $is_met ? 'met' : '**missed**' }

sub _line ($trials, $line)
{
    my ($title, $figure, $subject, $rivals, $target) = @{$line};
    my %value = map { $_ => scalar _median($trials->{$_}{$figure}) } $subject, @{$rivals};
    return _table_row($title, (q{}) x 4, 'not measured') if grep { !defined } values %value;

    my @cells = ($title, _show($figure, $value{$subject}));
    if (!@{$rivals})
    {
        return _table_row(@cells, (q{}) x 4) if !$target;
        return _table_row(
            @cells, q{}, q{},
            'under ' . _show($figure, $target),
            _verdict($value{$subject} < $target)
        );
    }

    # Above 1, dlq is the better, whether the figure is a rate or a delay.
    my %ratio =
      map { $_ => ($value{$subject} / $value{$_})**($figure eq 'rate' ? 1 : -1) } @{$rivals};
    my @by_strength = sort { $ratio{$a} <=> $ratio{$b} } @{$rivals};
    my $ratio       = $ratio{ $by_strength[0] };
    return _table_row(
        @cells,
        join('; ', map { "$_ " . _show($figure, $value{$_}) } @by_strength),
        sprintf('%.2fx', $ratio),
        $target ? ("${target}x", _verdict($ratio >= $target)) : (q{}, q{})
    );
}

sub targets ($rows, $results)
{
    my $text = _table_row('Path', 'dlq', 'Against', 'Ratio', 'Target', q{});
    $text .= "|---|--:|---|--:|--:|---|\n";
    for my $row (@{$rows})
    {
        $text .= _line($results->{ $row->{name} } // {}, $_) for @{ $row->{lines} };
    }
    return $text;
}

sub costs ($rows, $results)
{
    my $text = _table_row(qw(Row Contender Slowest Fastest), 'WAL bytes a job', 'Disk bytes a job');
    $text .= "|---|---|--:|--:|--:|--:|\n";
    for my $row (map { $_->{name} } @{$rows})
    {
        for my $name (sort keys %{ $results->{$row} })
        {
            my $trial = $results->{$row}{$name};
            my @rates = sort { $a <=> $b } @{ $trial->{rate} // next };
            $text .= _table_row(
                $row, $name,
                (map { _show(rate => $_) } @rates[0, -1]),
                (map { _show($_, scalar _median($trial->{$_})) } qw(wal disk))
            );
        }
    }
    return $text;
}

1;
