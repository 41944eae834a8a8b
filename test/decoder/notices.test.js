import fc from 'fast-check';
import t from 'tap';
import { NoticeTap } from '../../dist/decoder/notices.js';

function message(type, body) {
  const bytes = Buffer.from(`${type}....${body}`);
  bytes.writeUInt32BE(bytes.length - 1, 1);
  return bytes;
}

t.test('notices keep their places among frames, however the bytes are split', async (t) => {
  const events = fc.array(fc.record({ type: fc.constantFrom('d', 'N', 'S'), text: fc.string() }), { size: 'medium' });
  const property = fc.property(events, fc.integer({ min: 1, max: 40 }), (some, chunkBytes) => {
    const all = [...some, { type: 'd', text: '' }];
    const bytes = Buffer.concat(
      all.map(({ type, text }) => message(type, type === 'N' ? `SDEBUG\0M${text}\0\0` : text)),
    );
    const seen = [];
    const tap = new NoticeTap((text) => seen.push(text));
    for (let at = 0; at < bytes.length; at += chunkBytes) tap.feed(bytes.subarray(at, at + chunkBytes));
    for (const { type } of all) {
      if (type !== 'd') continue;
      tap.nextFrame();
      seen.push(null);
    }
    const expected = all.filter(({ type }) => type !== 'S').map(({ type, text }) => (type === 'N' ? text : null));
    return JSON.stringify(seen) === JSON.stringify(expected);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 200 }));
});
