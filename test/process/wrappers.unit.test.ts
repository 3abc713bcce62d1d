import { constants } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findTrap, hasWorkLoop, hidesExitCode } from '../../src/process/stop/shell-script.ts';
import { isWrapper, refuseUnseenWrapper } from '../../src/process/stop/wrappers.ts';

const { SIGQUIT, SIGTERM } = constants.signals;

test.each([
  'npm start',
  '/usr/bin/yarn worker',
  'env A=1 npx tsx worker.ts',
  'sh -c "node worker.js"',
  'bash -lc "exec node worker.js | tee log"',
  'bash -c "cd /app && exec npm start"',
  '/app/entry.sh',
  'tini -- /app/entry.sh',
  'bash /app/entry',
  'timeout 3600 php worker.php',
  'su app -c worker',
  'docker exec app worker',
])('from another machine, %s is refused', (line) => {
  expect(refuseUnseenWrapper(line)?.refusal).toContain('run hivetop on that machine');
});

test.each([
  'node worker.js',
  'bundle exec sidekiq -q make',
  'php artisan queue:work --queue time',
  'sh -c "cd /app && exec node worker.js 2>&1"',
  'tini -- node worker.js',
  'env A=1 python3 worker.py',
])('from another machine, %s can be signalled', (line) => {
  expect(refuseUnseenWrapper(line)).toBeNull();
});

test('a package manager is known behind its interpreter, and a script of the same name is not', () => {
  const wrappers = ['node /opt/yarn/bin/yarn.js start', 'node .yarn/releases/yarn-4.1.0.cjs x', 'node /bin/pnpm start'];
  expect(wrappers.filter(isWrapper)).toEqual(wrappers);
  expect(['node time.js', 'perl make', 'node worker.js npm'].filter(isWrapper)).toEqual([]);
});

test.each([
  [`trap 'kill $child' INT TERM`, { passesOn: SIGTERM }],
  [`trap "kill -QUIT $child" 15`, { passesOn: SIGQUIT }],
  [`function stop {\n kill -0 $pid && kill -s SIGQUIT \${pid}\n}\ntrap stop SIGTERM`, { passesOn: SIGQUIT }],
  [`for s in TERM INT; do trap "kill -$s $pid" $s; done`, { passesOn: SIGTERM }],
  [`trap 'stop=1' TERM`, { passesOn: null }],
  [`trap 'kill 0' EXIT`, null],
])('the trap in %j', (script, trap) => {
  expect(findTrap(script, SIGTERM)).toEqual(trap);
});

test('a loop that only waits is no work loop', () => {
  expect(hasWorkLoop('until pg_isready; do\n echo waiting\n sleep 1\ndone\nworker')).toBe(false);
  expect(hasWorkLoop('for n in 1 2; do worker & done; while kill -0 $!; do wait; done')).toBe(false);
  expect(hasWorkLoop('until db; do n=$((n+1)); if [ $n = 9 ]; then exit 1; fi; sleep 1; done')).toBe(false);
  expect(hasWorkLoop('while true\ndo\n worker\n sleep 1\ndone')).toBe(true);
});

test.each([
  ['worker 2>&1 | tee log', true],
  ['worker; echo bye', true],
  ['worker & child=$!\nwait', true],
  ['worker || true', true],
  ['set -o pipefail; worker | tee log', false],
  ['cd /app && worker 2>&1', false],
  ['worker & child=$!; wait "$child"', false],
  ['worker; code=$?; rm pid; exit $code', false],
])('%j hides the exit code: %s', (script, hides) => {
  expect(hidesExitCode(script)).toBe(hides);
});

test('any script or command line is read without an error', () => {
  const words = `trap kill - -s TERM 15 ' " ; & | { } () $ while do done exec sh -c npm`.split(' ');
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.constantFrom(...words, '\n'), fc.string()), { maxLength: 40 }), (parts) => {
      const text = parts.join(' ');
      expect([hasWorkLoop(text), hidesExitCode(text)].map((answer) => typeof answer)).toEqual(['boolean', 'boolean']);
      expect(findTrap(text, SIGTERM)?.passesOn ?? 1).toBeGreaterThan(0);
      expect(refuseUnseenWrapper(text)?.refusal ?? 'behind').toContain('behind');
    }),
  );
});
