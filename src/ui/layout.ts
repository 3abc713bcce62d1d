import type { ViewSnapshot } from '../columns/view-snapshot.ts';
import type { FooterState } from './footer.ts';
import { headerLines } from './header.ts';
import { clamp } from './scroller.ts';
import { tabLine } from './tabs.ts';
import type { Line, Size } from './text/line.ts';
import type { Change, Content, Dialog, View } from './view.ts';
import type { Workspace } from './workspace.ts';

export type PanelLayout = {
  readonly name: 'page' | 'logs' | 'dialog' | 'side';
  readonly width: number;
  readonly height: number;
  readonly isFocused: boolean;
  draw(): Content;
};

/** The parts of the screen, top to bottom, each with its room. */
export type Layout = Size & {
  /** False in a window too small to spend cells on borders. */
  readonly hasBorders: boolean;
  readonly header: readonly Line[];
  readonly charts: { readonly fleet: ViewSnapshot; readonly height: number } | null;
  readonly panels: readonly PanelLayout[];
  /** Stands to the right of the panels. */
  readonly side: PanelLayout | null;
  readonly dialog: PanelLayout | null;
  readonly footer: FooterState;
};

const shortestTable = 6;
const shortestLogs = 5;
const narrowestWithSide = 160;

/** What shares the window with the workspace. `background` is a running write whose dialog is hidden. */
type Overlays = {
  readonly dialog: Dialog | null;
  readonly background: Change | undefined;
  readonly footerRows: number;
};

/**
 * Updates the views and shares the window out among them. As it shrinks the charts go, then the log pane, then the
 * borders.
 */
export function fitViews(
  workspace: Workspace,
  { dialog, background, footerRows }: Overlays,
  { width, height }: Size,
): Omit<Layout, 'footer'> {
  const { input, logPane, navigation, fleet } = workspace;
  const { page, focus, tab, isZoomed } = navigation;
  page.update?.(input);
  dialog?.update?.(input);
  const wanted = page.wantedRows;
  // The scope follows the cursor only while the table has the keys, so a worker that leaves keeps its logs open.
  if (wanted !== undefined && focus === 'page') logPane.select(page.logScope?.() ?? null);

  const hasBorders = width >= 40 && height >= 10;
  const border = hasBorders ? 2 : 0;
  const header = headerLines(workspace, { width, height });
  if (height >= 16) header.push(tabLine(tab, fleet.snapshot, width, Boolean(workspace.screen.tour)));
  let room = Math.max(1, height - header.length - footerRows);
  const isSplit = wanted !== undefined && !isZoomed && hasBorders;
  const sideWidth = isSplit && page.describeRow && width >= narrowestWithSide ? Math.floor(width * 0.3) : 0;
  const panels: PanelLayout[] = [];
  const fitPanel = (name: PanelLayout['name'], view: View, rows: number): PanelLayout => {
    const isFocused = name === (dialog ? 'dialog' : focus);
    if (view === logPane) logPane.update(input);
    const own = name === 'dialog' ? width : width - sideWidth;
    view.fit({ width: own - 2 * border, height: Math.max(1, rows - border), isFocused, isAlone: rows === room });
    return { name, width: own, height: rows, isFocused, draw: () => view.draw() };
  };
  const place = (panel: PanelLayout): void => {
    panels.unshift(panel);
    room -= panel.height;
  };

  let dialogPanel: PanelLayout | null = null;
  if (dialog) {
    // Without borders its title takes a row, because a preview must say what it is for.
    const titleRows = Number(!hasBorders && room >= 2);
    const panel = fitPanel('dialog', dialog, room - titleRows);
    const content = dialog.draw();
    const lines = titleRows > 0 ? [content.title, ...content.lines] : content.lines;
    const needed = lines.length + border;
    const rows = room - needed < border + 2 ? room : needed;
    dialogPanel = { ...panel, height: rows, draw: () => ({ ...content, lines }) };
    room -= rows;
  }

  const chartHeight = height >= 44 ? 8 : 6;
  const hasCharts = isSplit && width >= 60 && height >= 28 && room >= chartHeight + shortestTable;
  if (hasCharts) room -= chartHeight;

  const inside = { width: sideWidth - 2 * border, height: room - border };
  const describe = (): Content => page.describeRow?.(inside) ?? { title: [], lines: [] };
  const side: PanelLayout | null =
    sideWidth > 0 && room > 0
      ? { name: 'side', width: sideWidth, height: room, isFocused: false, draw: describe }
      : null;

  // Beside a dialog the logs get only what the table does not need.
  const hasLogPane = isSplit && room >= Math.max(shortestTable, dialog ? wanted + border : 0) + shortestLogs;
  if (hasLogPane) {
    const forTable = clamp(wanted + border, shortestTable, Math.min(room - shortestLogs, Math.ceil(room * 0.6)));
    place(fitPanel('logs', logPane, room - forTable));
  }

  if (room > 0 && focus === 'logs' && !hasLogPane) place(fitPanel('logs', logPane, room));
  else if (room > 0) {
    const draw = (): Content => {
      const content = page.draw();
      return { ...content, note: background?.headline() ?? content.note };
    };
    place({ ...fitPanel('page', page, room), draw });
  }
  const charts = hasCharts ? { fleet, height: chartHeight } : null;
  return { width, height, hasBorders, header, charts, panels, side, dialog: dialogPanel };
}
