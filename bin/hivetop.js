#!/usr/bin/env node
// The program is one script, so that it can start from the bytecode that the build made for this version of Node.
// This folder is CommonJS because Node's module loader alone would add a tenth to the start.
const { existsSync, readFileSync } = require('node:fs');
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

const filename = join(__dirname, '../dist/main.js');
const bytecode = `${filename}.${process.version}-${process.platform}-${process.arch}.cache`;
const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
const main = new Script(readFileSync(filename, 'utf8'), { filename, cachedData }).runInThisContext();
// Stands if the program runs out of things to wait for without reaching its end.
process.exitCode = 1;
main(require, { url: pathToFileURL(filename).href });
