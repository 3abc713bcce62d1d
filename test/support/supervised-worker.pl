# Usage: supervised-worker.pl FOLDER SECONDS_PER_JOB FAIL_EVERY
use strict;
use warnings;

my ($dir, $seconds, $fail_every) = @ARGV;
$| = 1;

sub note {
    open my $ledger, '>>', "$dir/ledger" or die $!;
    print $ledger join(' ', $_[0], $$, $_[1] // 0), "\n";
}

# A signal cuts a sleep short, but not the job.
sub work {
    my $left = shift;
    (undef, $left) = select(undef, undef, undef, $left) while $left > 0;
}

my $leaving = 0;
$SIG{$_} = sub { $leaving = 1; note('signal') } for qw(TERM QUIT INT);

my $deploy = 'good';
if (open my $file, '<', "$dir/deploy") { $deploy = <$file> }
$SIG{ALRM} = sub { print STDERR "fatal: bad deploy\n"; exit 3 }, alarm 3 if $deploy eq 'crash';
note('boot');
select(undef, undef, undef, 0.5) unless $leaving || $deploy eq 'eager';

for (my $job = 1; !$leaving; $job++) {
    note('start', $job);
    print "begin $job\n";
    # The job in hand always has its whole time still to go when the signal comes.
    for (my $left = $seconds; $left > 0 && !$leaving; $left -= 0.05) { work($left < 0.05 ? $left : 0.05) }
    work($seconds) if $leaving;
    print $deploy eq 'fail' || ($fail_every && $job % $fail_every == 0) ? "failed $job\n" : "finished $job\n";
    note('done', $job);
}
note('exit');
