import { readFileSync } from 'node:fs';
import t from 'tap';
import { parseConnectorFile } from '../../dist/config/connector-file.js';
import { KEY_PATHS } from '../../dist/config/schema.js';
import { starterFile } from '../../dist/config/starter-file.js';

const DAY = 86400;
const MINIMAL = 'witness:\n  watched_tables: [public.orders]\n';
const DEFAULTS = {
  witness: {
    enabled: true,
    watched_tables: [{ schema: 'public', table: 'orders' }],
    sensitive_columns: [],
    attribution: false,
    observe: {
      enabled: true,
      max_session: DAY / 2,
      caught_rows: 100,
      retention: 30 * DAY,
      baseline: false,
      baseline_max_size: 2 * 2 ** 30,
    },
  },
  decoder: { max_images_per_tx: 1000, retention: 30 * DAY, heartbeat: 10, max_store_size: 20 * 2 ** 30 },
  undo: { max_age: 7 * DAY, max_rows: 1000, url_env: 'DEEDGLASS_UNDO_URL', self_countersign: false },
};

const parse = (text) => parseConnectorFile(text, 'c.yaml');
const watching = (entry) => `witness:\n  watched_tables:\n    - ${entry}\n`;

t.test('every way of saving a minimal file gives the defaults', async (t) => {
  const files = {
    plain: MINIMAL,
    'block list': watching('public.orders'),
    'YAML quotes': watching('"public.orders"'),
    'no schema, folded': watching('ORDERS'),
    repeated: 'witness:\n  watched_tables: [orders, public.orders]',
    CRLF: MINIMAL.replaceAll('\n', '\r\n'),
    CR: MINIMAL.replaceAll('\n', '\r'),
    BOM: `\uFEFF${MINIMAL}`,
    comments: `# shop\n---\n${watching('public.orders # the big one')}`,
    'empty sections': `${MINIMAL}  sensitive_columns:\n  observe:\ndecoder: {}\nundo:\n`,
    'defaults spelled out': `witness:
  enabled: true
  watched_tables: [public.orders]
  observe:
    enabled: true          # group unattributed transactions into watched sessions
    max_session: 12h       # an open session closes itself after this, with a note (1m to 168h)
    caught_rows: 100       # one transaction changing this many rows in one table is "caught"`,
    JSON: JSON.stringify({ witness: { watched_tables: ['Orders'] } }, null, '\t'),
  };
  for (const [name, text] of Object.entries(files)) t.strictSame(parse(text), DEFAULTS, name);
});

t.test('values are converted, up to the edges of their ranges', async (t) => {
  const settings = parse(`${MINIMAL}  sensitive_columns: ['"Hr".People."SSN"']
  attribution: [Agent, '"Agent"']
  observe: { max_session: 168h, retention: 1s, baseline_max_size: 1.5GB }
decoder: { heartbeat: 100ms }
undo: { max_age: 1h30m, url_env: DEEDGLASS_SHOP }`);
  t.strictSame(settings.witness.sensitive_columns, [{ schema: 'Hr', table: 'people', column: 'SSN' }]);
  t.strictSame(settings.witness.attribution, ['agent', 'Agent']);
  t.hasStrict(settings, {
    witness: { observe: { max_session: 7 * DAY, retention: 1, baseline_max_size: 1.5 * 2 ** 30 } },
    decoder: { heartbeat: 0.1 },
    undo: { max_age: 5400, url_env: 'DEEDGLASS_SHOP' },
  });
});

t.test('a bad file gets its line and its cause', async (t) => {
  const cases = [
    ['', /^c.yaml:1: witness.watched_tables is missing/],
    ['- orders', /^c.yaml:1: the file must be a section/],
    ['witness:\n  watched_tables: []', /:2: .* at least one table/],
    ['witness:\n  watched_tables: orders', /:2: .* must be a list/],
    [`${MINIMAL}  observe:\n    max_sesion: 1h`, /:4: unknown key "max_sesion" .* nearest valid key is "max_session"/],
    [`${MINIMAL}  caught_rows: 5`, /:3: .* belongs under witness.observe/],
    [`${MINIMAL}  undo: {}`, /:3: .* belongs at the top level/],
    [`${MINIMAL}undo.max_rows: 5`, /:3: .*"max_rows" belongs under undo/],
    [`${MINIMAL}__proto__: {}`, /:3: unknown key "__proto__"/],
    [`${MINIMAL}  observe: { max_session: 59s }`, /:3: .* from 1m to 168h/],
    [`${MINIMAL}  observe: { max_session: 169h }`, /:3: .* from 1m to 168h/],
    [`${MINIMAL}decoder: { heartbeat: 10 }`, /:3: decoder.heartbeat .* with its unit/],
    [`${MINIMAL}decoder: { max_store_size: 20 }`, /:3: .* a size .* with its unit/],
    [`${MINIMAL}undo: { max_rows: 0 }`, /:3: undo.max_rows must be a whole number/],
    [`${MINIMAL}undo:\n  max_rows: 1.000`, /:4: .* digits only/],
    [`${MINIMAL}undo:\n  max_rows: 1,000`, /:4: .* digits only/],
    [`${MINIMAL}undo:\n  max_rows:`, /:4: undo.max_rows must be/],
    [`${MINIMAL}undo: { url_env: DATABASE_URL }`, /:3: .* starts with DEEDGLASS_/],
    [`${MINIMAL}  enabled: yes`, /:3: witness.enabled must be true or false/],
    [`${MINIMAL}  attribution: [a b]`, /:3: .* role name/],
    [`${MINIMAL}  sensitive_columns: [users.ssn]`, /:3: entry 1 of .* schema.table.column/],
    [`${MINIMAL}  watched_tables: [b]`, /:3: duplicate key "watched_tables"/],
    ['witness:\n\twatched_tables: [a]', /:2: a tab indents/],
    [`${MINIMAL}  enabled:\u00A0true\n  attribution: true`, /^c.yaml:3: .* no-break space/],
    [`${MINIMAL}---\nundo:`, /:3: a second YAML document/],
    ['witness:\n  watched_tables: [a', /:2: not valid YAML/],
    [watching('*all'), /:3: .* schema\.\*/],
    [watching('"Orders"'), /:3: .* Write '"Orders"' to keep the capitals, or orders/],
    [watching('"Sales"."Orders"'), /:3: .* inside single quotes/],
    [watching('public."a #b"'), /:3: entry 1 .* 'public."Order Items"'/],
    [Buffer.from(watching('café'), 'latin1').toString(), /:3: .* not UTF-8/],
    [Buffer.from(`\uFEFF${MINIMAL}`, 'utf16le').toString(), /UTF-16/],
    [MINIMAL + '#'.repeat(2 ** 20), /over 1 MB/],
  ];
  for (const [text, message] of cases) t.throws(() => parse(text), { kind: 'usage', message }, message.source);
});

t.test('all problems are listed in order, and no value is repeated', async (t) => {
  const secret = 'postgres://app:hunter2@db/shop';
  const { message } = t.throws(() => parse(`undo:\n  url_env: ${secret}\nurl: ${secret}\n${watching(secret)}`));
  t.strictSame(message.match(/^c.yaml:\d+/gm), ['c.yaml:2', 'c.yaml:3', 'c.yaml:6']);
  t.match(message, 'Connection details do not go in this file');
  t.notMatch(message, 'hunter2');
});

t.test('the starter file raises two limits and says so', async (t) => {
  const text = starterFile({ tables: DEFAULTS.witness.watched_tables, baseline: true });
  const expected = structuredClone(DEFAULTS);
  expected.decoder.max_images_per_tx = expected.undo.max_rows = 5_000_000;
  expected.witness.observe.baseline = true;
  t.strictSame(parse(text), expected);
  t.equal(text.match(/# Raised from the default of 1000/g).length, 2);
});

t.test('the reference names every key', async (t) => {
  const page = readFileSync(new URL('../../docs/CONFIGURATION.md', import.meta.url), 'utf8');
  const missing = KEY_PATHS.filter((path) => !page.includes(`\`${path.join('.')}`));
  t.strictSame(missing, []);
});
