export { readJsonFile } from '../text/json-file.ts';
