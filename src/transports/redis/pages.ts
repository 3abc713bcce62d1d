export { withScores } from './scores.ts';
