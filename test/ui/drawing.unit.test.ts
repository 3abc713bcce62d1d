import fc from 'fast-check';
import { Box, Text } from 'ink';
import { render } from 'ink-testing-library';
import { createElement } from 'react';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Frame } from '../../src/ui/components/app.tsx';
import { Controller } from '../../src/ui/controller.ts';
import { Lines } from '../../src/ui/terminal/lines.tsx';
import RowOutput from '../../src/ui/terminal/row-output.ts';
import { sessionOn, smallFleet } from './view.ts';

function draw(element) {
  const ink = render(element);
  const frame = ink.lastFrame();
  ink.unmount();
  return frame;
}

test('the tests draw through the output buffer that ships, and boxes stand side by side in it', () => {
  const write = vi.spyOn(RowOutput.prototype, 'write');
  const frame = draw(
    createElement(
      Box,
      { gap: 1 },
      createElement(Box, { width: 6 }, createElement(Lines, { lines: [['日本'], ['a']] })),
      createElement(Box, { borderStyle: 'round' }, createElement(Text, null, 'ok')),
    ),
  );
  expect(frame).toBe('日本   ╭──╮\na      │ok│\n       ╰──╯');
  expect(write).toHaveBeenCalled();
});

test('drawing changes nothing and starts no read', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  /** Two screens get the same keys. One is drawn after each, the other only at the end. */
  async function open() {
    const fleet = smallFleet();
    for (let count = 0; count < 30; count++) fleet.addWorker('billing');
    for (let count = 0; count < 60; count++) fleet.log(`line ${count}`, { service: 'billing', pid: 103 });
    fleet.addQueue('orders', { failed: 1 });
    fleet.addJob('failed', { name: 'Charge', error: 'timeout' });
    const controller = new Controller(sessionOn(fleet), { size: () => ({ width: 100, height: 30 }) }, {});
    return { fleet, controller, draw: () => draw(createElement(Frame, controller.layout)) };
  }
  const tabs = fc.constantFrom(...'1257');
  const keys = fc.array(fc.constantFrom('enter', 'enter', 'esc', 'right', 'pgdn', 'up', ...'ldwGgCs?r'), {
    minLength: 2,
    maxLength: 5,
  });
  await fc.assert(
    fc.asyncProperty(tabs, keys, async (tab, pressed) => {
      const [drawn, undrawn] = [await open(), await open()];
      await vi.advanceTimersByTimeAsync(1500);
      for (const key of [tab, ...pressed]) {
        for (const { controller } of [drawn, undrawn]) controller.handleInput({ kind: 'key', key });
        const reads = drawn.fleet.reads;
        expect(drawn.draw()).toBe(drawn.draw());
        expect(drawn.fleet.reads).toBe(reads);
        await vi.advanceTimersByTimeAsync(300);
      }
      expect(drawn.fleet.reads).toBe(undrawn.fleet.reads);
      expect(drawn.draw()).toBe(undrawn.draw());
      for (const { controller } of [drawn, undrawn]) controller.close();
    }),
    { numRuns: 15, examples: [['5', ['enter', 'enter', 'enter']]] },
  );
});
