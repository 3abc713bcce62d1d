import { beforeAll } from 'vitest';
import { startRun } from '../pool/support.ts';
import { startRedis } from '../support/servers.ts';
import { restartMatrix } from './matrix.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

restartMatrix('hivetop run', ({ name, command, cwd, count, patterns }) => {
  const source = `${redis.url}?prefix=${name}`;
  const flags = ['--name', name, '--count', `${count}`, '--cwd', cwd, '--ok', patterns.ok, '--start', patterns.start];
  return { source, end: startRun([...flags, '--to', source, '--', ...command]).end };
});
