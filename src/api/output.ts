/** Streams text with backpressure. An error before the first piece is an ordinary error response. */
export async function streamText(pieces: AsyncGenerator<string>, contentType: string): Promise<Response> {
  let first: IteratorResult<string> | undefined = await pieces.next();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const piece = first ?? (await pieces.next());
      first = undefined;
      if (piece.done) controller.close();
      else controller.enqueue(Buffer.from(piece.value));
    },
    async cancel() {
      await pieces.return(undefined);
    },
  });
  return new Response(body, { headers: { 'content-type': `${contentType}; charset=utf-8` } });
}

/** Splits a page that was read one item too long into its items and the cursor of the next page. */
export function paged<Item, Cursor>(
  items: Item[],
  limit: number,
  cursorOf: (item: Item) => Cursor,
): [Item[], Cursor | null] {
  const last = items[limit - 1];
  return [items.slice(0, limit), items.length > limit && last ? cursorOf(last) : null];
}
