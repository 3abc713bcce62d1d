import { Resvg } from '@resvg/resvg-js';

/* Draws what a terminal emulator shows, cell by cell. It needs the font DejaVu Sans Mono. */

export const palettes = {
  dark: {
    background: '#15171c',
    text: '#d5d9e0',
    colours: ['#15171c', '#f0626b', '#7fcb7a', '#e5b95f', '#61a5ef', '#c678dd', '#52bccb', '#d5d9e0'],
  },
  light: {
    background: '#ffffff',
    text: '#24292f',
    colours: ['#24292f', '#cf222e', '#1a7f37', '#9a6700', '#0969da', '#8250df', '#1b7c83', '#ffffff'],
  },
};

const [cellWidth, cellHeight, margin] = [9, 19, 12];
const lowerBlocks = '▁▂▃▄▅▆▇█';

/** Fonts leave hairlines between box characters, so these are drawn as paths through a cell of 9 by 19. */
const boxPaths = {
  '─': 'm0 9.5h9',
  '│': 'm4.5 0v19',
  '┤': 'm4.5 0v19m0-9.5h-4.5',
  '╭': 'm9 9.5q-4.5 0-4.5 4.5v5',
  '╮': 'm0 9.5q4.5 0 4.5 4.5v5',
  '╰': 'm9 9.5q-4.5 0-4.5-4.5v-5',
  '╯': 'm0 9.5q4.5 0 4.5-4.5v-5',
};

function drawCell(cell, x, y, palette) {
  const character = cell.getChars();
  let colour = cell.isFgPalette() ? palette.colours[cell.getFgColor() % 8] : palette.text;
  const box = (top, fill, more = '') =>
    `<rect x="${x}" y="${y + top}" width="${cellWidth}" height="${cellHeight - top}" fill="${fill}" shape-rendering="crispEdges" ${more}/>`;
  const behind = cell.isInverse() ? box(0, colour) : '';
  if (cell.isInverse()) colour = palette.background;
  if (character.trim() === '') return behind;
  const dim = cell.isDim() ? 'opacity="0.58"' : '';
  if (character === '░') return box(0, colour, 'opacity="0.15"');
  if (lowerBlocks.includes(character)) {
    return box(Math.round((cellHeight * (7 - lowerBlocks.indexOf(character))) / 8), colour, dim);
  }
  if (boxPaths[character]) return `<path d="M${x} ${y}${boxPaths[character]}" fill="none" stroke="${colour}" ${dim}/>`;
  const weight = cell.isBold() ? 'font-weight="bold"' : '';
  return `${behind}<text x="${x}" y="${y + 14.5}" fill="${colour}" ${weight} ${dim}>&#${character.codePointAt(0)};</text>`;
}

/** The screen at this moment. It is quick to take, and `draw` turns it into pixels later. */
export function capture(emulator, palette = palettes.dark) {
  const { active } = emulator.buffer;
  const [width, height] = [emulator.cols * cellWidth + 2 * margin, emulator.rows * cellHeight + 2 * margin];
  const cells = [];
  for (let row = 0; row < emulator.rows; row++) {
    const line = active.getLine(active.baseY + row);
    for (let column = 0; column < emulator.cols; column++) {
      cells.push(drawCell(line.getCell(column), margin + column * cellWidth, margin + row * cellHeight, palette));
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="DejaVu Sans Mono" font-size="14.9">
    <rect width="100%" height="100%" fill="${palette.background}"/>${cells.join('')}</svg>`;
}

export function draw(svg, zoom = 1) {
  return new Resvg(svg, { fitTo: { mode: 'zoom', value: zoom } }).render();
}
