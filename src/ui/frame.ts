import type { Controller } from './controller.ts';
import { footerLine } from './footer.ts';
import { headerLines } from './header.ts';
import type { ViewSnapshot } from './moment.ts';
import { type Content, clamp, type Pane } from './panes/pane.ts';
import type { Line, Size } from './text/line.ts';
import { viewTabs } from './views.ts';

type PanelFrame = {
  readonly name: string;
  readonly content: Content;
  readonly height: number;
  readonly isFocused: boolean;
};

/** Everything that is on the screen, top to bottom. */
export type Frame = {
  readonly width: number;
  /** False in a window too small to spend cells on borders. */
  readonly hasBorders: boolean;
  readonly header: readonly Line[];
  readonly charts: { readonly moment: ViewSnapshot; readonly height: number } | null;
  readonly panels: readonly PanelFrame[];
  readonly footer: readonly Line[];
};

const shortestTable = 6;
const shortestLogs = 5;

/** Shares the window out. As it shrinks the charts go, then the log pane, then the borders. */
export function composeFrame(ui: Controller, { width, height }: Size): Frame {
  const hasBorders = width >= 40 && height >= 10;
  const border = hasBorders ? 2 : 0;
  const header = headerLines(ui, { width, height });
  const panel = (name: string, pane: Pane, rows: number, isFocused: boolean): PanelFrame => {
    const content = pane.draw({ width: width - 2 * border, height: Math.max(1, rows - border) });
    return { name, content, height: rows, isFocused };
  };
  let room = Math.max(1, height - header.length - 1);
  const { page, dialog } = ui;
  const wanted = page.wantedRows?.();
  const isSplit = wanted !== undefined && !ui.isZoomed && hasBorders;
  // A worker that leaves while its logs are being read must not take them with it.
  if (wanted !== undefined && ui.focus === 'page') ui.logPane.select(page.logScope?.() ?? null);

  const below: PanelFrame[] = [];
  if (dialog) {
    // Without borders it would have no title, and a preview must say what it is for.
    const sheet = panel('dialog', dialog, hasBorders || room < 2 ? room : room - 1, true);
    const content =
      hasBorders || room < 2
        ? sheet.content
        : { ...sheet.content, lines: [sheet.content.title, ...sheet.content.lines] };
    const needed = content.lines.length + border;
    below.push({ ...sheet, content, height: room - needed < border + 2 ? room : needed });
    room -= below[0]?.height ?? 0;
  }

  const chartHeight = height >= 44 ? 8 : 6;
  const hasCharts = isSplit && width >= 60 && height >= 28 && room >= chartHeight + shortestTable;
  if (hasCharts) room -= chartHeight;

  // Beside a dialog the logs get only what the table does not need.
  if (isSplit && room >= Math.max(shortestTable, dialog ? wanted + border : 0) + shortestLogs) {
    const forTable = clamp(wanted + border, shortestTable, Math.min(room - shortestLogs, Math.ceil(room * 0.6)));
    below.unshift(panel('logs', ui.logPane, room - forTable, !dialog && ui.focus === 'logs'));
    room = forTable;
  }

  const panels = below;
  if (room > 0 && ui.focus === 'logs' && below[0]?.name !== 'logs')
    panels.unshift(panel('logs', ui.logPane, room, !dialog));
  else if (room > 0) {
    const main = panel('page', page, room, !dialog && ui.focus === 'page');
    const running = [...ui.changes.running].findLast((change) => change !== dialog);
    const corner = main.content.corner ?? (wanted === undefined ? [] : viewTabs(ui.view, ui.moment.snapshot));
    panels.unshift({ ...main, content: { ...main.content, corner, note: running?.headline() ?? main.content.note } });
  }
  const charts = hasCharts ? { moment: ui.moment, height: chartHeight } : null;
  return { width, hasBorders, header, charts, panels, footer: height > 1 ? [footerLine(ui, width)] : [] };
}
