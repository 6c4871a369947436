# The demo, which checks its own outcome, runs to its end.
use v5.36;

use Test::More;

use Dlq::Util qw(capture);

my $run = capture([$^X, 'test/demo/demo.pl']);
ok($run->{ok}, 'the demo succeeds') or diag("$run->{out}\n$run->{err}");
like($run->{out}, qr/^-- 22 orders: each was .* exactly once[.]\z/m, 'it tells the whole story');

done_testing();
