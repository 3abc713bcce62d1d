import { valueAt } from '../../../text/json-values.ts';
import { asAmount, asFields, asName, type Fields } from '../../../text/wire.ts';

/** The kinds that keep a number of pods, with their names in the API's paths. */
export const scalableKinds = { Deployment: 'deployments', StatefulSet: 'statefulsets' } as const;

export type Workload = {
  readonly kind: keyof typeof scalableKinds;
  readonly name: string;
  readonly replicas: number;
  /** The selector takes in all its pods. */
  readonly isSelected: boolean;
};

const requirement = /^(!?)\s*([^\s!=(]+)\s*(?:(==?|!=)\s*(\S*)|\s(in|notin)\s*\((.*)\))?$/;

/** Whether pods with these labels match a selector as `kubectl -l` takes it. The cluster has checked its form. */
export function matchesSelector(selector: string, labels: Fields): boolean {
  return (selector.match(/(?:[^,(]|\([^)]*\))+/g) ?? []).every((text) => {
    const [, absent, key = '', sign, value = '', word, list] = requirement.exec(text.trim()) ?? [];
    const own = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (!sign && !word) return (own === undefined) === Boolean(absent);
    const isAmong = (list?.split(',') ?? [value]).some((one) => one.trim() === own);
    return isAmong === (sign !== '!=' && word !== 'notin');
  });
}

export function readWorkload(kind: Workload['kind'], object: unknown, selector = ''): Workload {
  return {
    kind,
    name: asName(valueAt(object, 'metadata', 'name')) ?? '',
    replicas: asAmount(valueAt(object, 'spec', 'replicas')) ?? 1,
    isSelected: matchesSelector(selector, asFields(valueAt(object, 'spec', 'template', 'metadata', 'labels')) ?? {}),
  };
}
