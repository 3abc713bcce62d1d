import { commonFlags, defineCommand } from '../command.ts';

export const demo = defineCommand({
  name: 'demo',
  summary: 'the dashboard on real example workers, with nothing else installed',
  usage: '[--to URL]',
  flags: {
    to: { type: 'string', value: 'URL', summary: 'also publish the workers to this Redis or MQTT broker' },
    ascii: { type: 'boolean', summary: 'draw with ASCII only' },
    ...commonFlags,
  },
  examples: ['hivetop demo', 'hivetop demo --to redis://localhost'],
  run: async (invocation) => (await import('../run-demo.ts')).runDemo(invocation),
});
