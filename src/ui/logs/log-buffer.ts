import { LogStore } from '../../logs/store.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Session } from '../../session.ts';

const historyEntries = 20_000;
const keptNotices = 50;

/** A session's logs, and what the reader should know about them. */
export class LogBuffer {
  /** All that the session has read. */
  readonly live: LogStore = new LogStore();
  /** What is shown: the live entries, or those up to an earlier time. Views start over when it is another. */
  store: LogStore = this.live;
  /** Oldest first. */
  notices: readonly { readonly time: number; readonly text: string }[] = [];
  /** The stored history has been read. */
  isReady = false;

  constructor(session: Session, onChange: () => void) {
    const ready = session.readLogs({
      // A recording's entries come through `show`.
      history: session.isReplay ? 0 : historyEntries,
      follow: true,
      sink: {
        entry: (entry) => {
          this.live.append(entry);
          onChange();
        },
        notice: (text) => {
          const others = this.notices.filter((notice) => notice.text !== text);
          this.notices = [...others, { time: Date.now(), text }].slice(-keptNotices);
          onChange();
        },
      },
    });
    void ready.then(() => {
      this.isReady = true;
      onChange();
    });
  }

  /** Shows the entries of an earlier time, or with null the live ones again. */
  show(entries: readonly LogEntry[] | null): void {
    this.store = entries ? new LogStore() : this.live;
    for (const entry of entries ?? []) this.store.append(entry);
  }
}
