export { Matchers } from '../../../kit/output-matchers.ts';
