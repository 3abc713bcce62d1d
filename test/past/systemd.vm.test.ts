import { test } from 'vitest';
import { execLine, systemManager, uniqueName } from '../systemd/support.ts';
import { expectPastInGuest } from './in-guest.ts';

test('the journal gives the rates, and when the errors began', () =>
  expectPastInGuest(async ({ command, cwd }, patterns) => {
    const settings = { ExecStart: execLine(command), WorkingDirectory: cwd };
    return (await systemManager().keep(uniqueName('mail'), settings, 1)).url(patterns);
  }));
