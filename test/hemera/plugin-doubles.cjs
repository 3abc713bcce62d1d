// Doubles for hemera-controlplane and the later hemera-stats, which the tests cannot count on installing.
// They keep the quirks that matter: every process answers for its own forks only, and nothing drains.
const { fork } = require('node:child_process');
const { once } = require('node:events');

const forksPerProcess = 2;

exports.addControlplane = (hemera, service) => {
  const forks = new Map();

  async function dismiss(pid) {
    const child = forks.get(pid);
    child.send('leave');
    await once(child, 'message');
    forks.delete(pid);
  }

  const commands = {
    list: () => ({ success: true, list: [...forks.keys()] }),
    async scaleUp() {
      if (forks.size >= forksPerProcess) return { success: false, msg: 'limit reached' };
      const child = fork(process.argv[1]).on('exit', () => forks.delete(child.pid));
      await once(child, 'message');
      forks.set(child.pid, child);
      return { success: true, pid: child.pid };
    },
    async killByPid({ pid }) {
      if (!forks.has(pid)) return { success: false, pid, reason: 'Worker not found!' };
      await dismiss(pid);
      return { success: true, pid };
    },
    async down() {
      for (const pid of [...forks.keys()]) await dismiss(pid);
      return { success: true };
    },
  };
  for (const [cmd, run] of Object.entries(commands)) {
    hemera.add({ topic: 'controlplane', cmd, service }, async (request) => run(request));
  }

  process.on('message', () => process.send('leaving', () => hemera.fatal()));
  process.send?.('online');
};

exports.addStats = (hemera) => {
  const commands = {
    processInfo: () => ({ rss: hemera.load.rss, eventLoopDelay: hemera.load.eventLoopDelay, uptime: process.uptime() }),
    registeredActions: () => ({ actions: hemera.list().map(({ pattern }) => ({ pattern })) }),
  };
  for (const [cmd, read] of Object.entries(commands)) {
    hemera.add({ topic: 'stats', cmd, pubsub$: true }, async () => ({ app: hemera.config.name, ...read() }));
  }
};
