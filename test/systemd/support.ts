// Units in the virtual machine, which hivetop reaches through SSH. Nothing here touches this machine's own init.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { quote } from '../../src/process/commands.ts';
import { inGuest } from '../matrix/guest.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { sshClient } from '../support/sshd.ts';
import { guest } from '../test-host/guest.ts';

export const patienceMs = 120_000;

export const uniqueName = (stem) => `${stem}-${randomBytes(3).toString('hex')}`;

/** A line for ExecStart. */
export const execLine = (words) => words.map((word) => JSON.stringify(word).replace(/[$%]/g, '$&$&')).join(' ');

let isIncluded = false;

function managerOf(user, scope, folder) {
  if (!isIncluded) {
    // The usual key exchange takes seconds in an emulated machine.
    sshClient().addHost('guest', { KexAlgorithms: 'curve25519-sha256', ConnectTimeout: 60 });
    sshClient().include(guest.sshConfig);
  }
  isIncluded = true;
  const sh = (command, input) => guest.sh(command, { user, input });
  const systemctl = (args) => sh(`systemctl --${scope} ${args}`);
  const urlOf = (unit, params = {}) =>
    `systemd://?${new URLSearchParams({ unit, ...(scope === 'user' && { scope }), ssh: `${user}@guest`, ...params })}`;
  return {
    user,
    systemctl,
    urlOf,
    /** Installs a template and starts `count` instances, or with no count a plain unit. `settings` are its [Service]. */
    async keep(name, settings, count) {
      const lines = Object.entries(settings).flatMap(([key, values]) => [values].flat().map((one) => `${key}=${one}`));
      const file = `${folder}/${name}${count ? '@' : ''}.service`;
      const units = count ? Array.from({ length: count }, (_, at) => `${name}@${at + 1}`).join(' ') : name;
      const pattern = quote(`${name}${count ? '@*' : '.service'}`);
      let ending;
      const end = () => {
        const steps = ['stop --no-block', 'kill -s KILL', 'stop', 'reset-failed'];
        ending ??= sh(`${steps.map((step) => `systemctl --${scope} ${step} ${pattern}`).join('; ')}; rm -f ${file}`);
        return ending;
      };
      onCleanup(end);
      await sh(
        `mkdir -p ${folder} && cat > ${file} && systemctl --${scope} start --no-block ${units}`,
        ['[Service]', ...lines, ''].join('\n'),
      );
      return { name, end, url: (params) => urlOf(name, params) };
    },
  };
}

export const systemManager = () => managerOf('root', 'system', '/run/systemd/system');

/** A new account, in no group, with a systemd of its own. */
export async function userManager() {
  const user = uniqueName('deploy');
  const create = `useradd --create-home --password '*' --shell /bin/sh ${user} && loginctl enable-linger ${user}`;
  const uid = Number(await guest.sh(`${create} && id -u ${user}`));
  onCleanup(() =>
    guest.sh(
      `loginctl disable-linger ${user}; loginctl terminate-user ${user}; systemctl stop user@${uid}; userdel --force --remove ${user}`,
    ),
  );
  return { ...managerOf(user, 'user', `/home/${user}/.config/systemd/user`), uid };
}

const worker = String.raw`
  use Time::HiRes qw(time sleep);
  open my $ledger, '>>', 'ledger' or die $!;
  my ($seconds, $fault) = split ' ', do { open my $file, '<', 'release' or die $!; <$file> };
  $| = 1;
  $SIG{TERM} = sub { $stopping = 1; $SIG{TERM} = 'DEFAULT' };
  die "bad deploy\n" if $fault;
  for (my $job = 1; !$stopping; $job++) {
    syswrite $ledger, "begin $$/$job\n";
    print "begin $$/$job\n";
    my $until = time + $seconds;
    while ((my $left = $until - time) > 0) { sleep $left }
    print "finished $$/$job\n";
    syswrite $ledger, "end $$/$job\n";
  }`;

export const patterns = { start: '^begin', ok: '^finished', fail: '^failed' };

/** Workers that always have a job of `seconds`, drain on one TERM, and note their jobs in a ledger. */
export async function keepWorkers(manager, { seconds = 3, count = 2, ...settings } = {}) {
  const folder = await inGuest.makeFolder({ 'worker.pl': worker, ledger: '', release: `${seconds}` });
  const unit = await manager.keep(
    uniqueName('mail'),
    { ExecStart: 'perl worker.pl', WorkingDirectory: folder, Restart: 'always', TimeoutStopSec: 1, ...settings },
    count,
  );
  async function look() {
    const { processes, ledger } = await inGuest.look(folder);
    const jobs = (event) => ledger.match(new RegExp(`(?<=^${event} ).*`, 'gm')) ?? [];
    const pidOf = (job) => Number.parseInt(job, 10);
    return {
      jobs,
      living: [...new Set(jobs('begin').map(pidOf))].filter((pid) => processes.includes(pid)),
      cutJobs: jobs('begin').filter((job) => !processes.includes(pidOf(job)) && !jobs('end').includes(job)),
    };
  }
  const living = (wanted) =>
    eventually(async () => {
      const pids = (await look()).living;
      return pids.length === wanted && pids;
    }, patienceMs);
  const old = await living(count || 1);
  return { ...unit, look, living, old, deployBadly: () => inGuest.write(folder, { release: `${seconds} crash` }) };
}

export const guestSshPort = () => Number(/^Port (\d+)/m.exec(readFileSync(guest.sshConfig, 'utf8'))[1]);
