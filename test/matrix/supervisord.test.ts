import { restartMatrix } from './matrix.ts';
import { keepCell } from './supervisord.ts';

restartMatrix('Supervisord', (cell) => keepCell(cell, 'url'));
