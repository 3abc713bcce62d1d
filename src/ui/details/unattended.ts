import type { Settings } from '../../config/settings.ts';
import { quote } from '../../process/commands.ts';
import { hideSecrets } from '../../text/secrets.ts';
import { paragraph, sections } from '../text/blocks.ts';
import type { Page, Screen } from '../view.ts';
import { fixedPage } from './text-page.ts';

const uses = [
  ['Post each finding to a chat, when it is raised and when it clears', '--notify WEBHOOK_URL'],
  ['Serve the figures and findings to Prometheus', '--metrics 9464'],
  ['Keep the past, to go back to it later', '--dir DIR'],
] as const;

/** The words of a command line that watch what this screen watches. */
function sameSources({ context, sources }: Settings): string {
  if (context) return `--context ${quote(context)}`;
  return sources.map((url) => quote(hideSecrets(url, [url]))).join(' ') || 'SOURCE';
}

/** The screen ends with its terminal, so this only gives the command that goes on watching. */
export function unattendedPage(screen: Screen): Page {
  const command = `hivetop record ${sameSources(screen.session.settings)}`;
  const copy = (): void => {
    screen.copy(`${command} --notify `);
    screen.say('Sent to the clipboard, if this terminal allows that.', 'good');
  };
  return fixedPage(
    'Watching without a screen',
    (width) =>
      sections([
        ['Run this as a service, with any of the flags below', paragraph(command, width, 'accent')],
        ...uses.map(([title, flag]) => [title, paragraph(flag, width, 'accent')] as const),
      ]),
    { copy: { hint: 'copy', run: copy } },
  );
}
