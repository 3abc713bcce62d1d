import type { OutputPatterns } from '../../model/source.ts';
import { cleanName } from '../../text/clean.ts';
import { optionValue, type Profile, type ProfileReader } from './profile.ts';

/** Laravel up to 8, from 9, and with --json. Up to 8, an attempt that will be retried prints only its start. */
export const laravelPatterns: OutputPatterns = {
  ok: String.raw`^\[.*?\] Processed: | DONE$|^\{.*"status":"success"`,
  fail: String.raw`^\[.*?\] Failed: | FAIL$|^\{.*"status":"(?:failed|released_after_exception)"`,
  start: String.raw`^\[.*?\] Processing: `,
};

/** Options of `queue:work` whose value may follow as a word of its own. */
const takesValue = /^--(?:queue|name|env|delay|backoff|memory|sleep|rest|timeout|tries|max-jobs|max-time)$/;

/** Connections of the stock config that keep their jobs where hivetop does not look. */
const unwatchedConnection = /^(?:sqs|database|sync|rabbitmq)/;

/** Without --queue, the application's config chooses the queue, so none is claimed. */
function queuesOf(options: readonly string[]): Pick<Profile, 'queues' | 'queueSystem'> {
  const connection = options.find((word, at) => !word.startsWith('-') && !takesValue.test(options[at - 1] ?? ''));
  const list = optionValue(options, '--queue');
  if (list === undefined || unwatchedConnection.test(connection ?? '')) return { queues: [] };
  return {
    // A shell variable's value is not known here.
    queues: list.split(',').flatMap((name) => (name === '' || name.includes('$') ? [] : cleanName(name))),
    queueSystem: connection === 'redis' ? 'laravel' : connection === 'beanstalkd' ? 'beanstalkd' : undefined,
  };
}

export const readLaravel: ProfileReader = (program, args) => {
  if (program === 'artisan' && args[0] === 'horizon') {
    // Horizon cannot run without pcntl. It waits for its workers as long as its config lets a job run.
    return { framework: 'Horizon', mode: 'horizon', drain: { signal: 'TERM' } };
  }
  const words = [program, ...args];
  const output = words.some((word) => ['-q', '--quiet', '--silent'].includes(word))
    ? {}
    : ({ patterns: laravelPatterns, retriesSilently: true } as const);
  const at = words.findIndex((word) => word === 'queue:work' || word === 'queue:listen');
  if (at < 0) return null;
  const options = words.slice(at + 1);
  const worker = { framework: 'Laravel', mode: words[at], ...queuesOf(options), ...output };
  if (worker.mode === 'queue:listen') return { ...worker, drain: { signal: 'TERM', childFinishes: true } };
  // TERM is the only signal that drains in every version. With --once no handler is set.
  return options.includes('--once') ? worker : { ...worker, drain: { signal: 'TERM', provedBy: 'CONT' } };
};
