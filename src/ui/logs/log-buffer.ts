import { LogStore } from '../../logs/store.ts';
import type { Session } from '../../session.ts';

const historyEntries = 20_000;
const keptNotices = 50;

/** A session's logs, and what the reader should know about them. */
export class LogBuffer {
  readonly store: LogStore = new LogStore();
  /** Oldest first. */
  notices: readonly { readonly time: number; readonly text: string }[] = [];
  /** The stored history has been read. */
  isReady = false;

  constructor(session: Session, onChange: () => void) {
    const ready = session.readLogs({
      history: historyEntries,
      follow: true,
      sink: {
        entry: (entry) => {
          this.store.append(entry);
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
}
