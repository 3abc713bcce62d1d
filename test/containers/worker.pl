# Takes 3 s a job, and drains 3 s after TERM. Each line goes to ./ledger too. ./release is read at the start.
use strict;
use warnings;
use Time::HiRes qw(time sleep);

my $pid = readlink '/outside/self';
my $release = do { open my $file, '<', 'release' or die $!; <$file> };
open my $ledger, '>>', 'ledger' or die $!;
sub note { syswrite $_, "$_[0]\n" for \*STDOUT, $ledger }

my ($stopping, $until);
$SIG{TERM} = sub { ($stopping, $until) = (1, time + 3) };
exit 3 if $release eq 'crashes';
if ($release eq 'leaks') { my @kept; push @kept, 'x' x 2**20 while 1 }
for (my $job = 1; !$stopping; $job++) {
    note "start $pid-$job";
    $until = time + 3;
    while ((my $left = $until - time) > 0) { sleep $left }
    sleep 1 while -e 'hold';
    note "done $pid-$job";
}
note "drained $pid";
