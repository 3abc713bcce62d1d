# Usage: truth-worker.pl FIFO. Takes jobs of 8 bytes: seven digits of milliseconds, and 1 if it is to fail.
use strict;
use warnings;

$| = 1;
open my $jobs, '+<', $ARGV[0] or die $!;
while (sysread $jobs, my $job, 8) {
    print "begin job\n";
    select(undef, undef, undef, substr($job, 0, 7) / 1000);
    print substr($job, 7) ? "failed job\n" : "finished job\n";
}
