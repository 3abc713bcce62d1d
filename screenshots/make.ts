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
  await terminal.type('1:pay');
  await shoot(terminal, 'palette', 'jobs payments');
  await terminal.press('escape');
  await terminal.waitFor(': go to');
  await terminal.type('@30s');
  await terminal.press('enter');
  await shoot(terminal, 'past', 'PAST');
  await terminal.press('0');
  terminal.resize(170, 40);
  await shoot(terminal, 'wide', /Details.*Began/s);
  terminal.resize(80, 24);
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

/** One incident, by keys: payments starts failing, its log says why, a restart cures it, and its failed jobs are retried. */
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
  await film(6);
  await press('i', 3000);
  await press('escape', 400);
  await press('l', 1000);
  await press('P', 2800);
  await terminal.press('escape');
  await press('escape', 600);
  await press('r', 2800);
  await press('y', 500);
  await film(40, /DONE/);
  await hold(1800);
  await press('escape', 500);
  for (const key of ':jobs pay') await press(key, 160);
  await hold(700);
  await terminal.press('enter');
  await terminal.waitFor('retry group');
  await hold(2000);
  await terminal.press('r');
  await terminal.waitFor('> No <');
  await hold(2200);
  await terminal.press('y');
  await terminal.waitFor('DONE');
  await hold(1300);
  await terminal.press('escape');
  await press('1', 500);
  await film(20, /payments +ok/);
  await hold(1200);
  await press('{', 3000);
  await press('0', 2000);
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
