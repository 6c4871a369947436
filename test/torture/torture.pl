# make torture [SEED=n] [JOBS=n] [KILLS=n]
use v5.36;
use lib 'test/torture';
use Test::More;
use Torture::Run;

my %option = (seed => 1 + int rand 1e6, jobs => 100_000, kills => 40);
for my $name (sort keys %option)
{
    my $given = $ENV{ uc $name } // q{};
    next if $given eq q{};
    die uc($name) . " must be a whole number, such as $option{$name}.\n"
      if $given !~ /\A\d{1,8}\z/a || ($name eq 'jobs' && $given == 0);
    $option{$name} = 0 + $given;
}
note("SEED=$option{seed} JOBS=$option{jobs} KILLS=$option{kills}");

my $run = Torture::Run->new(%option);
$run->torture;
note('worked for ' . (time - $^T) . ' s');
$run->judge;
done_testing();
