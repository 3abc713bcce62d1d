import type { Redis } from 'ioredis';
import type { Connection } from '../../model/source.ts';
import type { Refusal } from '../../model/write.ts';
import { known, tryReply } from '../../transports/redis/replies.ts';
import { readMasterLink, readServerInfo } from '../../transports/redis/server-info.ts';
import { BulkReads } from '../kit/bulk-reads.ts';
import { RemoteClock } from '../kit/remote-clock.ts';

const checkEveryPolls = 10;
const unknownMaster = 'This server is a replica, and may be out of date: ROLE would tell, but is not allowed.';

/** The server's clock, its distance, and whether it is a replica. */
export class ServerStatus {
  readonly clock = new RemoteClock();
  readonly bulk = new BulkReads();
  notices: readonly string[] = [];
  isReplica = false;
  stale: Connection['stale'];
  #polls = 0;

  get writeRefusal(): Refusal | null {
    return this.isReplica ? { refusal: 'this Redis server is a replica; changes must go to its master' } : null;
  }

  /** Call it in each poll. */
  async refresh(node: Redis): Promise<void> {
    if (this.#polls++ % checkEveryPolls === 0) {
      const [{ isReplica }] = await Promise.all([readServerInfo(node), this.#readClock(node)]);
      this.isReplica = isReplica === true;
    }
    const link = this.isReplica ? await readMasterLink(node) : undefined;
    this.notices = link === null ? [unknownMaster] : [];
    if (link?.isUp !== false) this.stale = undefined;
    else this.stale ??= { reason: 'this replica has lost its master', since: link.downSince };
  }

  async #readClock(node: Redis): Promise<void> {
    const [askedAt, began] = [Date.now(), performance.now()];
    const time = known(await tryReply(node.time()));
    this.bulk.noteReply(performance.now() - began);
    if (time) this.clock.observe(Number(time[0]) * 1000 + Math.floor(Number(time[1]) / 1000), { askedAt });
  }
}
