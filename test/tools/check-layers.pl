#!/usr/bin/env perl
# check-layers.pl FILE...: C files under src/ include only their own layer and those before it,
# as "layer/file.h", and only compat.h tests the server's version.
use v5.36;

my @LAYERS = qw(base policy shmem store call engine worker api);
my %RANK   = map { $LAYERS[$_] => $_ } keys @LAYERS;

sub include_problem ($layer, $header)
{
    my ($target) = $header =~ m{^(\w+)/};
    return 'write it as "layer/file.h"'
      if $header =~ m{^(?:\.|src/)} || (!defined $target && -e "src/$layer/$header");
    return                             if !defined $target || !-e "src/$header";
    return 'call never includes store' if $layer eq 'call' && $target eq 'store';
    return "$layer may not include $target, a later layer"
      if $layer && ($RANK{$target} // 0) > $RANK{$layer};
    return;
}

sub line_problem ($path, $layer, $line)
{
    return 'version tests belong in src/base/compat.h'
      if $line =~ /^\s*#\s*(?:el)?if.*\bPG_(?:VERSION|MAJORVERSION)_NUM\b/
      && $path ne 'src/base/compat.h';
    return 'only call may use libcurl' if $line =~ m{^\s*#\s*include\s*<curl/} && $layer ne 'call';
    return $line =~ /^\s*#\s*include\s*"([^"]+)"/ ? include_problem($layer, $1) : ();
}

sub file_problems ($path)
{
    my $layer = $path =~ m{^src/(\w+)/} ? $1 : q{};
    return "$path: $layer is not one of the layers: @LAYERS" if $layer && !exists $RANK{$layer};

    open my $file, '<', $path or die "$path: $!\n";
    my @lines = <$file>;
    close $file;
    my @problems;
    for my $number (1 .. @lines)
    {
        push @problems,
          map { "$path:$number: $_" } line_problem($path, $layer, $lines[$number - 1]);
    }
    return @problems;
}

my @problems = map { file_problems($_) } grep { m{^src/} } @ARGV;
say for @problems;
exit(@problems ? 1 : 0);
