import type { Settings } from '../config/settings.ts';
import type { ServiceRow } from '../fleet/snapshot.ts';
import { formatList } from '../text/format.ts';
import type { Preview } from './gate.ts';

export type DrainOptions = { readonly assumeDrains?: boolean };

function isDeclared({ services }: Settings, { names, label }: ServiceRow): boolean {
  return [label, ...names].some((name) => Object.hasOwn(services, name) && services[name]?.drains);
}

/**
 * What a preview says of services whose workers are not known to drain. The user's word settles it, given now or in
 * the context; without that the write is refused.
 */
export function judgeDrains(
  settings: Settings,
  unproven: readonly ServiceRow[],
  { assumeDrains = false }: DrainOptions,
): Pick<Preview, 'refusal' | 'drainQuestion' | 'lines'> {
  const namesOf = (services: readonly ServiceRow[]): string => formatList(services.map(({ label }) => label));
  const undeclared = unproven.filter((service) => !isDeclared(settings, service));
  const isOpen = undeclared.length > 0 && !assumeDrains;
  const claim = `the workers of ${namesOf(unproven)} finish their jobs on the stop signal, by your word`;
  return {
    drainQuestion:
      undeclared.length > 0
        ? `Do the workers of ${namesOf(undeclared)} finish their jobs when they get the stop signal?`
        : null,
    refusal: isOpen
      ? `the workers of ${namesOf(undeclared)} are not known to drain, so a job in hand may be cut; if they finish their jobs on the stop signal, add --assume-drains`
      : null,
    lines: unproven.length > 0 && !isOpen ? [{ label: 'Drain', text: claim }] : [],
  };
}
