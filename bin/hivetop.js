#!/usr/bin/env node
// The program is a few plain scripts, so that each can start from the bytecode that the build made for this Node.
// This folder is CommonJS because Node's module loader alone would add a tenth to the start.
const { existsSync, readFileSync } = require('node:fs');
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

const loaded = new Map();

async function run(name) {
  const filename = join(__dirname, `../dist/${name}.js`);
  const bytecode = `${filename}.${process.version}-${process.platform}-${process.arch}.cache`;
  const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
  const script = new Script(readFileSync(filename).toString(), { filename, cachedData }).runInThisContext();
  const provided = {};
  await script(require, { url: pathToFileURL(filename).href }, load, provided);
  return provided;
}

function load(name) {
  if (!loaded.has(name)) loaded.set(name, run(name));
  return loaded.get(name);
}

// Stands if the program runs out of things to wait for without reaching its end.
process.exitCode = 1;
load('main');
