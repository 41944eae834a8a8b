import t from 'tap';
import { formatSize, parseDuration, parseSize } from '../../dist/config/units.js';

t.test('durations are seconds', async (t) => {
  const cases = { '100ms': 0.1, '90s': 90, '1m': 60, '1.5h': 5400, '1h30m': 5400, '1h 30min': 5400, '2 Days': 172800 };
  for (const [text, seconds] of Object.entries(cases)) t.equal(parseDuration(text), seconds, text);
  for (const text of ['', '12', '1h30', '-1h', '1,5h', 'h', '3 fortnights', '1M', '1mo', '1e3s']) {
    t.equal(parseDuration(text), undefined, `refuses "${text}"`);
  }
});

t.test('sizes are bytes, in powers of 1024', async (t) => {
  const cases = { '512B': 512, '1kB': 1024, '1.5 MB': 1572864, '2gb': 2 ** 31, '2GiB': 2 ** 31, '1TB': 2 ** 40 };
  for (const [text, size] of Object.entries(cases)) t.equal(parseSize(text), size, text);
  for (const text of ['', '2048', '2G', '2 gigs', '-1GB', '1,5GB', '99999PB']) {
    t.equal(parseSize(text), undefined, `refuses "${text}"`);
  }
  t.strictSame([0, 1024, 1572864, 20 * 2 ** 30].map(formatSize), ['0B', '1kB', '1.5MB', '20GB']);
});
