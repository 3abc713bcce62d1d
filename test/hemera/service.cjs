// A real Hemera service, or with `callsPerSec` a real caller. Forks inherit the set-up through the environment.
const { existsSync, readFileSync } = require('node:fs');
const { createRequire } = require('node:module');
const { join } = require('node:path');
const doubles = require('./plugin-doubles.cjs');

const setup = JSON.parse(process.env.HEMERA_SETUP);
const fromFixture = createRequire(join(__dirname, setup.fixture, 'package.json'));
const plugins = process.env.HEMERA_PLUGINS && join(process.env.HEMERA_PLUGINS, setup.fixture, 'package.json');
const fromPlugins = setup.fixture === 'stats' ? fromFixture : plugins && createRequire(plugins);

// What a deploy has left for the processes that start from now on.
const release = setup.releaseFile && existsSync(setup.releaseFile) ? readFileSync(setup.releaseFile, 'utf8') : 'good';
if (release === 'dies soon') setTimeout(() => process.exit(1), 3000);
if (release === 'dies at once') {
  console.log('dying');
  process.exit(1);
}

const nats = fromFixture('nats').connect({ url: setup.url, maxReconnectAttempts: -1, reconnectTimeWait: 200 });
const Hemera = fromFixture('nats-hemera');
const hemera = new Hemera(nats, {
  logLevel: 'silent',
  ...(setup.fixture === 'latest' && { pluginTimeout: 0 }),
  ...(setup.app && { name: setup.app }),
  ...(setup.sampled && { load: { process: { sampleInterval: 100 } } }),
});

if (fromPlugins && setup.stats) hemera.use(fromPlugins('hemera-stats'));
if (fromPlugins && setup.controlplane) {
  hemera.use(fromPlugins('hemera-joi'));
  hemera.use(fromPlugins('hemera-controlplane'), { service: setup.controlplane });
}

function serve() {
  if (!fromPlugins && setup.stats) doubles.addStats(hemera);
  if (!fromPlugins && setup.controlplane) doubles.addControlplane(hemera, setup.controlplane);
  for (const topic of release === 'never serves' ? [] : setup.topics) {
    hemera.add({ topic, cmd: 'work' }, (request, reply) => {
      setTimeout(
        () => reply(request.fail || release === 'fails' ? new Error('it failed') : null, process.pid),
        request.ms,
      );
    });
  }
}

/** Keeps to the rate, but does not make up for time that it was cut off or not running. */
function call() {
  const { topics, callsPerSec, failEvery, ms = 0 } = setup;
  let [due, calls] = [performance.now(), 0];
  setInterval(() => {
    if (!nats.connected || performance.now() - due > 500) due = performance.now();
    for (; nats.connected && due <= performance.now(); due += 1000 / callsPerSec) {
      const pattern = { topic: topics[calls % topics.length], cmd: 'work', ms, fail: ++calls % failEvery === 0 };
      hemera.act(pattern, (error) => console.log(error ? error.name : 'ok'));
    }
  }, 10);
}

hemera.ready(() => {
  (setup.callsPerSec ? call : serve)();
  nats.flush(() => console.log(`ready ${process.pid}`));
});
