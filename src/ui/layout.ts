import type { ViewSnapshot } from '../columns/view-snapshot.ts';
import type { FooterState } from './footer.ts';
import { headerLines } from './header.ts';
import { clamp } from './scroller.ts';
import { tabLine } from './tabs.ts';
import type { Line, Size } from './text/line.ts';
import type { Change, Content, Dialog, View } from './view.ts';
import type { Workspace } from './workspace.ts';

export type PanelLayout = {
  readonly name: 'page' | 'logs' | 'dialog';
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
  readonly footer: FooterState;
};

const shortestTable = 6;
const shortestLogs = 5;

/**
 * Updates the views and shares the window out among them. As it shrinks the charts go, then the log pane, then the
 * borders. `background` is a running write whose dialog is hidden.
 */
export function fitViews(
  workspace: Workspace,
  dialog: Dialog | null,
  background: Change | undefined,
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
  let room = Math.max(1, height - header.length - 1);
  const panels: PanelLayout[] = [];
  const fitPanel = (name: PanelLayout['name'], view: View, rows: number): PanelLayout => {
    const isFocused = name === (dialog ? 'dialog' : focus);
    if (view === logPane) logPane.update(input);
    view.fit({ width: width - 2 * border, height: Math.max(1, rows - border), isFocused, isAlone: rows === room });
    return { name, height: rows, isFocused, draw: () => view.draw() };
  };
  const place = (panel: PanelLayout): void => {
    panels.unshift(panel);
    room -= panel.height;
  };

  if (dialog) {
    // Without borders its title takes a row, because a preview must say what it is for.
    const titleRows = Number(!hasBorders && room >= 2);
    const panel = fitPanel('dialog', dialog, room - titleRows);
    const content = dialog.draw();
    const lines = titleRows > 0 ? [content.title, ...content.lines] : content.lines;
    const needed = lines.length + border;
    place({ ...panel, height: room - needed < border + 2 ? room : needed, draw: () => ({ ...content, lines }) });
  }

  const isSplit = wanted !== undefined && !isZoomed && hasBorders;
  const chartHeight = height >= 44 ? 8 : 6;
  const hasCharts = isSplit && width >= 60 && height >= 28 && room >= chartHeight + shortestTable;
  if (hasCharts) room -= chartHeight;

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
      const corner = content.corner ?? (wanted === undefined ? [] : tabLine(tab, fleet.snapshot));
      return { ...content, corner, note: background?.headline() ?? content.note };
    };
    place({ ...fitPanel('page', page, room), draw });
  }
  return { width, height, hasBorders, header, charts: hasCharts ? { fleet, height: chartHeight } : null, panels };
}
