import { getOrAdd } from '../../../collections.ts';
import { SourceError } from '../../../errors.ts';
import type { Refusal } from '../../../model/write.ts';
import { asPid } from '../../../process/pid.ts';
import { refuseUnseenWrapper } from '../../../process/stop/wrappers.ts';
import { asAmount, asFields, asName, asText, type Fields } from '../../../text/wire.ts';
import type { Slot } from '../../kit/slots/slot.ts';
import { readCommand } from '../../profiles/command.ts';

/** One of pm2's processes. pm2 sends its whole environment along, of which only these fields are kept. */
export type Pm2Slot = Slot & {
  readonly id: number;
  /** pm2's own word: online, launching, stopping, stopped, errored, waiting restart. */
  readonly status: string;
  /** pm2 holds a pid for it, so it takes no order to start it. That of an ended process stays until the next starts. */
  readonly holdsPid: boolean;
  readonly mode: 'fork' | 'cluster';
  /** pm2 loads its script through a Node program of its own. */
  readonly isNode: boolean;
  readonly restarts: number;
  readonly exitCode: number | null;
  /** Whether pm2 starts another process whatever the exit code. */
  readonly respawns: 'always' | 'for some codes' | 'never';
  readonly restartDelayMs: number;
  readonly killTimeoutMs: number;
  readonly waitsForReady: boolean;
  readonly stopsByMessage: boolean;
  readonly isScheduled: boolean;
  /** A part of pm2, such as pm2-logrotate. */
  readonly isModule: boolean;
  /** As pm2 measures them: for its own process alone, and zero for unknown too. */
  readonly usage: { readonly cpuPercent: number; readonly memoryBytes: number };
  readonly wrapperRefusal: Refusal | null;
  readonly pidFile: string;
  readonly logFiles: { readonly out: string; readonly err: string; readonly both: string };
  readonly logFormat: { readonly isJson: boolean; readonly date: string };
};

export type SlotContext = { readonly stopSignal: number; toOurClock(time: number): number };

const livingPhases: Readonly<Record<string, Slot['phase']>> = {
  online: 'running',
  launching: 'starting',
  stopping: 'stopping',
};

/** Settings that came through the environment are text. */
function isOn(value: unknown): boolean {
  return value === true || value === 'true';
}

function isNodeScript({ exec_interpreter: interpreter }: Fields): boolean {
  return asText(interpreter).endsWith('node');
}

function commandLineOf(env: Fields): string {
  const interpreter = env.exec_interpreter === 'none' || isNodeScript(env) ? [] : [env.exec_interpreter];
  return [...interpreter, env.pm_exec_path, ...[env.args].flat()].map(asText).join(' ').trim();
}

function respawnsOf({ autorestart, stop_exit_codes: codes }: Fields): Pm2Slot['respawns'] {
  if (autorestart === false || autorestart === 'false') return 'never';
  return [codes ?? []].flat().length > 0 ? 'for some codes' : 'always';
}

/** The answer to `getMonitorData`. */
export function parseSlots(value: unknown, { stopSignal, toOurClock }: SlotContext): Pm2Slot[] {
  if (!Array.isArray(value)) throw new SourceError('pm2 sent no list of processes');
  const byLine = new Map<string, Pick<Pm2Slot, 'command' | 'wrapperRefusal'>>();
  return value.map((entry): Pm2Slot => {
    const info = asFields(entry) ?? {};
    const env = asFields(info.pm2_env) ?? {};
    const [id, service, status] = [asAmount(info.pm_id), asName(info.name), asName(env.status)];
    if (id === null || !service || !status) throw new SourceError('pm2 sent a process without an id, name or status');
    const line = commandLineOf(env);
    const read = getOrAdd(byLine, line, () => ({
      command: readCommand(line),
      wrapperRefusal: refuseUnseenWrapper(line),
    }));
    const [listedPid, start] = [asPid(info.pid), asAmount(env.pm_uptime) ?? 0];
    const living = Object.hasOwn(livingPhases, status) ? livingPhases[status] : undefined;
    const pid = living ? listedPid : null;
    const monit = asFields(info.monit) ?? {};
    return {
      ...read,
      id,
      address: String(id),
      label: `${service}:${id}`,
      service,
      program: asName(env.namespace) ?? undefined,
      pid,
      start,
      startedAt: pid === null ? null : Math.min(Date.now(), toOurClock(start)),
      phase: living && pid ? living : listedPid ? 'waiting' : 'down',
      stopSignal,
      mayBeWrapped: read.wrapperRefusal !== null,
      status,
      holdsPid: listedPid !== null,
      mode: env.exec_mode === 'cluster_mode' ? 'cluster' : 'fork',
      isNode: isNodeScript(env),
      restarts: asAmount(env.restart_time) ?? 0,
      exitCode: asAmount(env.exit_code),
      respawns: respawnsOf(env),
      restartDelayMs: asAmount(env.exp_backoff_restart_delay) ?? asAmount(env.restart_delay) ?? 0,
      killTimeoutMs: asAmount(env.kill_timeout) || 1600,
      waitsForReady: isOn(env.wait_ready),
      stopsByMessage: isOn(env.shutdown_with_message),
      isScheduled: Boolean(env.cron_restart),
      isModule: isOn(env.pmx_module),
      usage: { cpuPercent: asAmount(monit.cpu) ?? 0, memoryBytes: asAmount(monit.memory) ?? 0 },
      pidFile: asText(env.pm_pid_path),
      logFiles: { out: asText(env.pm_out_log_path), err: asText(env.pm_err_log_path), both: asText(env.pm_log_path) },
      logFormat: { isJson: env.log_type === 'json', date: asText(env.log_date_format) },
    };
  });
}
