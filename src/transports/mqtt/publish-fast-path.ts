/** PUBLISH at QoS 0, not retained. */
const plainPublish = 0x30;

/** Takes a message as text, or is null where MQTT.js should have the packet. */
type TakerFor = (topic: string) => ((text: string) => void) | null;

/** Where a field with a variable-length size at `at` ends, or -1 if `bytes` ends inside that size. */
function endOfField(bytes: Buffer, at: number): number {
  let size = 0;
  for (let shift = 0; at < bytes.length; shift += 7) {
    const byte = bytes[at++] as number;
    size |= (byte & 0x7f) << shift;
    if (byte < 0x80 || shift === 21) return at + size;
  }
  return -1;
}

/**
 * Takes the messages of the busiest topics out of an MQTT 5 stream. They need no answer and none of their
 * properties, and MQTT.js would spend more on making a packet of each than all the rest of hivetop does on it.
 */
export class PublishFastPath {
  /** The start of a packet that is not whole yet. */
  #held: Buffer[] = [];
  #missingBytes = 0;

  constructor(
    private readonly takerFor: TakerFor,
    private readonly maxBytes: number,
  ) {}

  /** Gives the other packets, whole. They may share memory with `chunk`. */
  filter(chunk: Buffer): Buffer[] {
    if (chunk.length < this.#missingBytes) {
      this.#held.push(Buffer.from(chunk));
      this.#missingBytes -= chunk.length;
      return [];
    }
    const bytes = this.#held.length > 0 ? Buffer.concat([...this.#held, chunk]) : chunk;
    const others: Buffer[] = [];
    let start = 0;
    let end = endOfField(bytes, 1);
    for (; end !== -1 && end <= bytes.length; end = endOfField(bytes, start + 1)) {
      if (!this.#take(bytes, start, end)) others.push(bytes.subarray(start, end));
      start = end;
    }
    this.#held = start < bytes.length ? [Buffer.from(bytes.subarray(start))] : [];
    this.#missingBytes = end - bytes.length;
    return others;
  }

  #take(bytes: Buffer, start: number, end: number): boolean {
    if (bytes[start] !== plainPublish) return false;
    let at = start + 1;
    while ((bytes[at++] as number) >= 0x80);
    if (at + 2 > end) return false;
    const topicEnd = at + 2 + bytes.readUInt16BE(at);
    const payloadStart = endOfField(bytes, topicEnd);
    if (payloadStart === -1 || payloadStart > end) return false;
    const take = this.takerFor(bytes.toString('utf8', at + 2, topicEnd));
    take?.(end - payloadStart > this.maxBytes ? '' : bytes.toString('utf8', payloadStart, end));
    return take !== null;
  }
}
