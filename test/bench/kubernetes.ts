import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fleetOnce, hasRunning } from '../containers/app.ts';
import { startKubernetes } from '../containers/keepers.ts';
import { hivetopBin } from '../support/cli.ts';
import { onCleanup, tempDir } from '../support/processes.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';
import boot from '../test-host/boot.ts';
import { toolsPath } from '../test-host/guest.ts';
import { type Result, timeCommands } from './measure.ts';
import { steadyCpu } from './shared/watching.ts';

/** The emulated guest cannot run several hundred pods, so those wait for a scheduler that is not there. */
const fleets = [
  { label: '10 running pods', count: 10, isUp: hasRunning(10) },
  {
    label: '300 pending pods',
    count: 300,
    more: { schedulerName: 'none' },
    isUp: ({ workers }) => workers.length === 300,
  },
];

/** hivetop's kubectl proxy counts as its own. */
function withDescendants(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  return [pid, ...children.map(Number).flatMap(withDescendants)];
}

function openK9s(namespace: string) {
  const env = { K9S_CONFIG_DIR: tempDir(), K9S_LOGS_DIR: tempDir() };
  // Or it would ask the internet for its latest version.
  writeFileSync(join(env.K9S_CONFIG_DIR, 'config.yaml'), 'k9s:\n  skipLatestRevCheck: true\n');
  return startInTerminal(join(toolsPath, 'k9s'), ['--readonly', '-n', namespace, '-c', 'pods'], { env });
}

async function watchingCpu({ label, source, namespace }): Promise<Result> {
  const screens = [openHivetop([source]), openK9s(namespace)];
  await Promise.all(screens.map((screen) => screen.waitFor('mail', 60_000)));
  const [value, ...own] = await steadyCpu([screens[1].pid, ...withDescendants(screens[0].pid)]);
  const ours = own.reduce((sum, percent) => sum + percent);
  return { work: `CPU while watching ${label}`, unit: '%', ours, peer: { name: 'k9s', value } };
}

function timeTop({ label, source, namespace }): Result[] {
  const top = [process.execPath, hivetopBin, 'top', '--json', '--window', '0', source];
  const forms = ['get pods', 'get pods -o json'];
  const peers = forms.map((form) => ['kubectl', '-n', namespace, ...form.split(' ')]);
  const [ours, ...values] = timeCommands([top, ...peers], { runs: 5 });
  const work = `Kubernetes top --json, ${label}`;
  return values.map((value, at) => ({ work, unit: 'ms', ours, peer: { name: `kubectl ${forms[at]}`, value } }));
}

export async function run(): Promise<Result[]> {
  onCleanup(await boot());
  const { keep } = await startKubernetes();
  const kept = await Promise.all(
    fleets.map(async ({ label, count, more, isUp }) => {
      const own = await keep({ name: 'mail', command: ['sleep', '1000'], count, hostNetwork: true, more });
      await fleetOnce(own.source, isUp);
      return { ...own, label };
    }),
  );
  return [...kept.flatMap(timeTop), ...(await Promise.all(kept.map(watchingCpu)))];
}
