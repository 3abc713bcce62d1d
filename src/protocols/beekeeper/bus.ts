import { createHash } from 'node:crypto';
import { UsageError } from '../../errors.ts';
import type { SourceAddress } from '../../model/address.ts';
import { checkParams } from '../../transports/address.ts';

/** One logical Beekeeper bus. */
export type Bus = {
  readonly id: string;
  /** The second level of its topics, shared by the buses of a group. */
  readonly role: string;
  /** `admin` reads status and logs and restarts; `system` is what workers report with. */
  readonly tokens: { readonly admin: string; readonly system: string };
};

function token(name: string, salt: string): string {
  return createHash('md5').update(`${name}${salt}`).digest('base64').replace(/=+$/, '');
}

/** Checks an mqtt, mqtts, ws or wss address and reads its bus. */
export function busOf(address: SourceAddress): Bus {
  const { scheme, label, params } = address;
  checkParams(address, ['bus', 'role', 'salt']);
  if (address.endpoints.length === 0) throw new UsageError(`the ${scheme}:// URL names no host`);
  if (scheme.startsWith('mqtt') && address.path.length > 1) {
    throw new UsageError(`${label}: an MQTT URL has no path; name the bus with ?bus=ID`);
  }
  for (const [name, value] of params) {
    if (value === '') throw new UsageError(`${label}: the parameter "${name}" is empty`);
    if (name !== 'salt' && !/^[\w.-]+$/.test(value)) {
      throw new UsageError(`${label}: "${name}" may hold only letters, digits, "_", "." and "-"`);
    }
  }
  const id = params.get('bus') ?? 'backend';
  const salt = params.get('salt') ?? id;
  return {
    id,
    role: params.get('role') ?? id,
    tokens: { admin: token('BKPR_ADMIN', salt), system: token('BKPR_SYSTEM', salt) },
  };
}

/** Where calls of a method go: one topic for its whole service. */
export function callTopic(bus: Bus, method: string): string {
  return `req/${bus.role}/${method.slice(0, method.lastIndexOf('.'))}`.replaceAll('.', '/');
}

export function notificationTopic(bus: Bus, method: string): string {
  return `msg/${bus.role}/${method}`.replaceAll('.', '/');
}
