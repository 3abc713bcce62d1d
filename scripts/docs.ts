// Rewrites the generated parts of the manual from the records that the program itself uses.
import { writeFileSync } from 'node:fs';
import { generatedPages } from './reference.ts';

for (const [path, text] of Object.entries(generatedPages())) writeFileSync(path, text);
