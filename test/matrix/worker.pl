# A worker that always has work. Usage: worker.pl KIND. It notes each event in ./ledger as "TIME PID EVENT [DETAIL]".
# ./release is read at the start, and its faults come with release 2.
use strict;
use warnings;
use Time::HiRes qw(time sleep);

my ($kind) = @ARGV;
my $release = do { open my $file, '<', 'release' or die $!; <$file> };
open my $ledger, '>>', 'ledger' or die $!;
# In a container, the machine's /proc is mounted there, and tells its pid outside.
my $pid = readlink('/outside/self') // $$;
# An emulated runtime takes seconds to tell of a crash, and Docker holds back a container that ran for under 10 s.
my ($crashAfter, $maxJobs) = -e '/outside' ? (4, 15) : (7.5, 5);
sub note { syswrite $ledger, join(' ', int(time * 1000), $pid, @_) . "\n" }

sub spend {
    my $until = time + shift;
    while ((my $left = $until - time) > 0) { sleep $left }
}

$| = 1;
my $stopping = 0;
$SIG{TERM} = sub { note 'signal'; $stopping = 1; $SIG{TERM} = 'DEFAULT' if $kind eq 'once' } if $kind ne 'no-handler';
note 'boot', $release;
spend 12 if $kind eq 'slow' && $release == 2;

my $began = time;
for (my $job = 1; !$stopping; $job++) {
    note 'begin', $job;
    print "job $job started\n";
    spend 0.8;
    # A broken pipe would end it here, in mid-job.
    print "job $job done\n";
    note 'end', $job;
    if ($kind eq 'crashes' && $release == 2 && time - $began > $crashAfter) { note 'crash'; die "lost the database\n" }
    last if $kind eq 'max-jobs' && $job == $maxJobs;
}
note 'exit';
