// Prints a line for each job, ten times a second. While the file that it is given exists, every other job fails.
import { appendFileSync, existsSync } from 'node:fs';

const [badFile, ledger] = process.argv.slice(2);
let count = 0;
setInterval(() => {
  const now = new Date();
  appendFileSync(ledger, `${now.getTime()}\n`);
  if (++count % 2 === 0 && existsSync(badFile)) console.error(`${now.toISOString()} ERROR failed ${count}: no disk`);
  else console.log(`${now.toISOString()} INFO finished ${count}`);
}, 100);
