package TestService;

# The base of the test services on the real Beekeeper: the twin of testService in services.mjs.

use strict;
use warnings;

use AnyEvent;
use Beekeeper::Worker ':log';
use parent -norequire, 'Beekeeper::Worker';

my $folder = $ENV{BEEKEEPER_CONFIG_DIR};

sub authorize_request { BKPR_REQUEST_AUTHORIZED }

sub on_startup {
    my ($self) = @_;
    my $release = $self->release;
    my $name = lc(ref $self) =~ s/::worker$//r =~ s/::/./gr;

    $self->{death} = AnyEvent->timer(after => 3, cb => sub { kill KILL => $$ }) if $release eq 'dying';

    $self->accept_remote_calls(
        "$name.work" => sub {
            die "this release fails every call\n" if $release eq 'failing';
            select undef, undef, undef, ($_[1]{ms} // 0) / 1000;
            die "this call was told to fail\n" if $_[1]{fail};
            return $$;
        },
        "$name.hang" => sub {
            select undef, undef, undef, 0.2 while -e "$folder/hold";
            return;
        },
        "$name.log" => sub {
            $Beekeeper::Worker::Logger->($_[1]{level} // 7, $_) for @{ $_[1]{messages} };
            return $$;
        },
    );
}

1;
