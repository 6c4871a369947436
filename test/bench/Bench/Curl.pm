# The bare libcurl loop of curl_loop.c: what HTTP costs with no queue at all.
package Bench::Curl;

use v5.36;

use Bench::Nginx;
use Dlq::Util qw(run_ok);

sub http ($t)
{
    my $nginx   = Bench::Nginx->new;
    my $seconds = run_ok(
        [
            "$ENV{DLQ_STAGE}/curl_loop", $t->jobs, $t->option('in_flight'), $nginx->url,
            $t->sql('SELECT payload(1)')
        ]
    );
    $nginx->expect_posts($t->jobs);
    return $t->record(rate => $t->jobs / $seconds);
}

1;
