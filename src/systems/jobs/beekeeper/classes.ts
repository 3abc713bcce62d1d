/* Worker classes that Beekeeper ships, and the label that singles out one worker. */

export const supervisorClass = 'Beekeeper::Service::Supervisor::Worker';
export const toyBrokerClass = 'Beekeeper::Service::ToyBroker::Worker';

/** No caller depends on these. */
export const auxiliaryClasses: ReadonlySet<string> = new Set([
  supervisorClass,
  toyBrokerClass,
  'Beekeeper::Service::LogTail::Worker',
  'Beekeeper::Service::Sinkhole::Worker',
]);

const labelMark = '#restarting-';

/** A class that only this worker has. No Perl package name can hold the mark. */
export function labelOf(name: string, pid: number): string {
  return `${name}${labelMark}${pid}`;
}

export function splitLabel(name: string): { readonly name: string; readonly pid: number | null } {
  const at = name.indexOf(labelMark);
  return at < 1 ? { name, pid: null } : { name: name.slice(0, at), pid: Number(name.slice(at + labelMark.length)) };
}
