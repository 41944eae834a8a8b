import type { MiddlewareHandler } from 'hono';
import { errorMessage } from '../config/errors.js';

/** The server logs this error, and a driver's own would bring its query and parameters along. */
function stopHalfWay(error: unknown): never {
  throw new Error(`The output is incomplete: ${errorMessage(error)}`);
}

/** Streams text with backpressure. An error before the first piece is an ordinary error response. */
export async function streamText(pieces: AsyncGenerator<string>, contentType: string): Promise<Response> {
  let first: IteratorResult<string> | undefined = await pieces.next();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const piece = first ?? (await pieces.next().catch(stopHalfWay));
      first = undefined;
      if (piece.done) controller.close();
      else controller.enqueue(Buffer.from(piece.value));
    },
    async cancel() {
      await pieces.return(undefined);
    },
  });
  // Unless it is told to chunk, the server sends a stream that fails early as a short, complete answer.
  const headers = {
    'content-type': `${contentType}; charset=utf-8`,
    'transfer-encoding': 'chunked',
    'cache-control': 'no-store',
  };
  return new Response(body, { headers });
}

/** A stream holds a store connection until it ends, so one that nobody will read has to be cancelled. */
export const cancelUnread: MiddlewareHandler = async (c, next) => {
  const { signal, method } = c.req.raw;
  await next();
  if (signal.aborted || method === 'HEAD') await c.res.body?.cancel();
};

/** Splits a page that was read one item too long into its items and the cursor of the next page. */
export function paged<Item, Cursor>(
  items: Item[],
  limit: number,
  cursorOf: (item: Item) => Cursor,
): [Item[], Cursor | null] {
  const last = items[limit - 1];
  return [items.slice(0, limit), items.length > limit && last ? cursorOf(last) : null];
}
