// Usage: npm run screenshots [-- SCENE…]. Needs redis-server and the font DejaVu Sans Mono.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isolateHome } from '../test/support/home.ts';
import { eventually, start, stopAll } from '../test/support/processes.ts';
import { startRedis } from '../test/support/servers.ts';
import { openHivetop } from '../test/support/terminal.ts';
import { capture, draw, palettes } from './picture.ts';
import { encodeRecording } from './recording.ts';

const here = (name) => join(import.meta.dirname, name);

async function shoot(terminal, name, shows, palette) {
  await terminal.waitFor(shows, 60_000);
  // Lets the rest of that frame arrive.
  await sleep(100);
  writeFileSync(here(`${name}.png`), draw(capture(terminal.emulator, palette), 1.5).asPng());
  console.log(`${name}.png`);
}

/** Waits until the charts span a minute, and most of it is filled. */
async function fillCharts(terminal) {
  await terminal.waitFor('1m ago', 60_000);
  await sleep(25_000);
}

async function fleet() {
  const terminal = openHivetop(['demo']);
  await fillCharts(terminal);
  await shoot(terminal, 'services', '! ERRORS');
  await shoot(terminal, 'light', '! ERRORS', palettes.light);
  await terminal.press('2');
  await shoot(terminal, 'workers', 'GROWTH');
  terminal.resize(80, 24);
  await terminal.press('1');
  await shoot(terminal, '80x24', 'Services (4)');
  terminal.resize(120, 32);
  await terminal.type('la/expired|slow !USD');
  await terminal.press('enter');
  await shoot(terminal, 'logs', 'clear filter');
  await terminal.press('escape', 'P');
  await shoot(terminal, 'patterns', /NEW .*─ [\d,]+ entries/s);
  await terminal.press('escape', 'escape', 'g', 'space', 'down', 'space', 'down', 'space', 'g', 'r');
  await shoot(terminal, 'restart-preview', '> No <');
  await terminal.press('y');
  await shoot(terminal, 'restart-progress', /2 of 5.*SETTLING/s);
}

async function queues() {
  const redis = await startRedis();
  const shop = start(process.execPath, [here('shop.mjs'), String(redis.port)]);
  await eventually(() => shop.stdout.includes('ready'));
  const terminal = openHivetop([redis.url]);
  await fillCharts(terminal);
  await terminal.press('5');
  await terminal.waitFor('Queues (6)');
  while (!terminal.text().includes('> payments')) await terminal.press('down');
  await shoot(terminal, 'queues', '> payments');
  await terminal.press('enter');
  await shoot(terminal, 'failures', '> ChargeCard');
  await terminal.press('enter');
  await terminal.waitFor('ARGUMENTS');
  await terminal.press('enter');
  await shoot(terminal, 'failed-job', 'Backtrace');
  await terminal.press('8');
  await shoot(terminal, 'running', '> BuildReport');
  await terminal.type('Frefunded');
  await terminal.press('enter');
  await shoot(terminal, 'find', 'retry all');
}

/** One incident, by keys: payments starts failing, its log says why, and a restart cures it. */
async function recording() {
  const terminal = openHivetop(['demo']);
  const frames = [];
  const hold = async (ms) => {
    await sleep(150);
    frames.push({ svg: capture(terminal.emulator), ms });
  };
  const film = async (seconds, until = /$^/) => {
    for (let second = 0; second < seconds && !until.test(terminal.text()); second++) {
      await sleep(850);
      await hold(500);
    }
  };
  const press = async (key, ms) => {
    await terminal.press(key);
    await hold(ms);
  };
  await terminal.waitFor('> payments');
  await sleep(13_000);
  await film(30, /! ERRORS/);
  await film(5);
  await press('l', 1200);
  for (const key of '/expired') await press(key, 130);
  await press('enter', 2000);
  await terminal.press('escape');
  await press('escape', 800);
  await press('r', 3000);
  await press('y', 500);
  await film(30, /DONE/);
  await hold(1500);
  await press('escape', 500);
  await film(4);
  await hold(2500);
  await terminal.kill();
  writeFileSync(here('demo.gif'), encodeRecording(frames));
  console.log('demo.gif');
}

const scenes = { fleet, queues, recording };

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(scenes)) {
  isolateHome();
  try {
    await scenes[name]();
  } finally {
    await stopAll();
  }
}
