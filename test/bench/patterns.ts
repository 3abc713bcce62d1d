import { headlineOf } from '../../src/logs/headline.ts';
import { groupByTemplate, Templates } from '../../src/text/templates/templates.ts';
import type { Result } from './measure.ts';
import { groupingAccuracy, readLoghub } from './shared/loghub.ts';

/** The settings were chosen on these. The other sets are the check. */
const tuningSets = ['HDFS', 'Hadoop', 'Spark', 'Zookeeper', 'OpenStack', 'Apache', 'Linux', 'Proxifier'];
const rounds = 30;

export async function run(): Promise<Result[]> {
  if (!process.env.LOGHUB_HOME) {
    console.error('patterns: left out; set LOGHUB_HOME to a checkout of https://github.com/logpai/loghub');
    return [];
  }
  const sets = [...readLoghub(process.env.LOGHUB_HOME)];
  const scores = sets.map(([name, lines]) => {
    const groups = groupByTemplate(lines, ({ content }) => headlineOf(content));
    return {
      name,
      percent:
        100 *
        groupingAccuracy(
          lines,
          groups.map(({ items }) => items),
        ),
    };
  });
  const accuracy = (what: string, chosen: typeof scores): Result[] => {
    const ours = chosen.reduce((sum, { percent }) => sum + percent, 0) / chosen.length;
    const work = `grouping accuracy, ${chosen.length} ${what}`;
    return chosen.length > 0 ? [{ work, unit: '%', ours, target: 87, higherIsBetter: true }] : [];
  };

  // Each round learns each set from nothing.
  const before = process.cpuUsage();
  for (let round = 0; round < rounds; round++) {
    for (const [, lines] of sets) {
      const templates = new Templates(undefined, headlineOf);
      for (const { content } of lines) templates.add(content);
      templates.merge();
    }
  }
  const { user, system } = process.cpuUsage(before);
  const perSecond = (rounds * sets.reduce((sum, [, lines]) => sum + lines.length, 0) * 1e6) / (user + system);
  return [
    ...accuracy('Loghub sets', scores),
    ...accuracy(
      'sets that were tuned on',
      scores.filter(({ name }) => tuningSets.includes(name)),
    ),
    ...accuracy(
      'sets that were not',
      scores.filter(({ name }) => !tuningSets.includes(name)),
    ),
    { work: 'lines grouped per CPU-second', unit: '', ours: perSecond, target: 650_000, higherIsBetter: true },
  ];
}
