# relocate.pl PREFIX STAGE PROGRAM...: points copies of conda's programs at STAGE/PREFIX.
# Conda writes its prefix over a longer placeholder, which breaks PostgreSQL's own relocation but
# leaves room after each path for ours.
use v5.36;

use Dlq::Util qw(slurp write_file);

my ($prefix, $stage, @programs) = @ARGV;
my $room = length $stage;
for my $program (@programs)
{
    my $bytes = slurp($program);
    $bytes =~ s{(?<![\w/.-])(\Q$prefix\E/(?:bin|lib|share)[\w/]*\0)\0{$room}}{$stage$1}g or next;
    write_file($program, $bytes);
}
