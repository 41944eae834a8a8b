const COPY_DATA = 'd'.charCodeAt(0);
const NOTICE = 'N'.charCodeAt(0);
const HEADER_BYTES = 5;

function messageField(notice: Buffer): string {
  const fields = notice.toString().split('\0');
  return fields.find((field) => field.startsWith('M'))?.slice(1) ?? '';
}

/** pg-copy-streams discards the server's notices. This reads the same bytes, and keeps each notice's place. */
export class NoticeTap {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  #headerBytes = 0;
  #remaining = 0;
  #pieces: Buffer[] = [];
  #framesSeen = 0;
  #framesPassed = 0;
  readonly #waiting: { afterFrames: number; text: string }[] = [];

  constructor(private readonly onNotice: (text: string) => void) {}

  readonly feed = (chunk: Buffer): void => {
    for (let at = 0; at < chunk.length;) {
      if (this.#headerBytes < HEADER_BYTES) {
        this.#header[this.#headerBytes++] = chunk[at++] ?? 0;
        if (this.#headerBytes < HEADER_BYTES) continue;
        this.#remaining = this.#header.readUInt32BE(1) - 4;
      }
      const length = Math.min(this.#remaining, chunk.length - at);
      if (this.#header[0] === NOTICE) this.#pieces.push(chunk.subarray(at, at + length));
      at += length;
      this.#remaining -= length;
      if (this.#remaining === 0) this.#endMessage();
    }
  };

  /** To be called before each frame of the stream is handled. Hands over the notices that came before it. */
  nextFrame(): void {
    while (this.#waiting[0]?.afterFrames === this.#framesPassed) this.onNotice(this.#waiting.shift()?.text ?? '');
    this.#framesPassed++;
  }

  #endMessage(): void {
    this.#headerBytes = 0;
    if (this.#header[0] === COPY_DATA) this.#framesSeen++;
    if (this.#header[0] !== NOTICE) return;
    this.#waiting.push({ afterFrames: this.#framesSeen, text: messageField(Buffer.concat(this.#pieces)) });
    this.#pieces = [];
  }
}
