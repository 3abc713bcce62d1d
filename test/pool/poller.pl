# A daemon that knows nothing of hivetop, and does not even flush its output. It does 20 jobs a second.
# Usage: poller.pl FOLDER [graceful|deaf]. FOLDER/release says how this deploy behaves; FOLDER/journal gets each job.
use strict;
use warnings;
use Time::HiRes qw(time sleep);

my ($folder, $manner) = (@ARGV, '');
my $release = do { open my $file, '<', "$folder/release" or die $!; <$file> };
die "cannot load Poller.pm\n" if $release eq 'broken';

my $stopping = 0;
$SIG{TERM} = sub { $stopping = 1 } if $manner eq 'graceful';
$SIG{TERM} = 'IGNORE' if $manner eq 'deaf';

open my $journal, '>>', "$folder/journal" or die $!;
my $began = time;
for (my $job = 1; !$stopping; $job++) {
    print "polling b, c\n";
    sleep 0.015;
    die "lost the database\n" if $release eq 'dying' && time - $began > 2;
    print "processing job $job\n" if $release ne 'failing';
    print "ERROR in job $job\n" if $release eq 'failing';
    syswrite $journal, "begin $$-$job\n";
    while ((my $left = $began + $job / 20 - time) > 0) { sleep $left }
    syswrite $journal, "end $$-$job\n";
}
