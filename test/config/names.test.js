import fc from 'fast-check';
import pg from 'pg';
import t from 'tap';
import { parseConnectorFile } from '../../dist/config/connector-file.js';
import { formatIdentifier, formatTableName, parseIdentifier, parseTableList } from '../../dist/config/names.js';
import { starterFile } from '../../dist/config/starter-file.js';
import { startSandbox } from '../../dist/sandbox/index.js';

const awkward = fc.constantFrom(...`"'\\.,*#:[]{}&!%|> \t\n\r\u0085\u2028\uFEFF\uFFFDaAé😀`);
const character = fc.oneof(awkward, fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }));
const identifier = fc.oneof(
  fc.string({ unit: character, minLength: 1, maxLength: 15 }).filter((name) => !name.includes('\0')),
  fc.constantFrom('user', 'null', 'true', 'e1', '1', '*', 'u'),
);

t.test('a table list', async (t) => {
  t.strictSame(parseTableList('Orders, sales.*,"a,b"."c.d" , public . "*",public.orders'), [
    { schema: 'public', table: 'orders' },
    { schema: 'sales', table: null },
    { schema: 'a,b', table: 'c.d' },
    { schema: 'public', table: '*' },
  ]);
  for (const text of ['', 'a,', 'a,,b', 'a.b.c', '*', '*.a', 'a b', 'order-items', '"a', '""', '1a', 'U&"\\00"']) {
    t.throws(() => parseTableList(text), { kind: 'usage', hint: /--tables/ }, `refuses ${text}`);
  }
});

t.test('any tables survive --tables and the starter file', async (t) => {
  const table = fc.record({ schema: identifier, table: fc.option(identifier) }, { noNullPrototype: true });
  const lists = fc.uniqueArray(table, { minLength: 1, selector: (name) => JSON.stringify(name) });
  const property = fc.property(lists, (tables) => {
    const { watched_tables } = parseConnectorFile(starterFile({ tables, baseline: false }), 'f.yaml').witness;
    const listed = parseTableList(tables.map(formatTableName).join());
    return [watched_tables, listed].every((result) => JSON.stringify(result) === JSON.stringify(tables));
  });
  t.doesNotThrow(() => fc.assert(property, { numRuns: 500 }));
});

t.test('Postgres agrees', async (t) => {
  const sandbox = await startSandbox();
  const client = new pg.Client(sandbox.url('postgres'));
  await client.connect();
  t.teardown(() => client.end().then(sandbox.stop));
  const nameOf = async (sql) => (await client.query(`select 1 as ${sql}`)).fields[0].name;

  const spellings = ['Orders', 'ÉTÉ', 'a$1', '"A ""b"""', 'x'.repeat(70), 'é'.repeat(40), `U&"d!0061t!!" UESCAPE '!'`];
  for (const sql of [...spellings, String.raw`u&"\0041\+01F600\D83D\DE00\\"`]) {
    t.equal(parseIdentifier(sql), await nameOf(sql), sql);
  }

  const property = fc.asyncProperty(identifier, async (name) => (await nameOf(formatIdentifier(name))) === name);
  await t.resolves(fc.assert(property, { numRuns: 300 }), 'on every formatted name');

  const { rows } = await client.query(`select word from pg_get_keywords() where quote_ident(word) <> word`);
  const unquoted = rows.filter(({ word }) => formatIdentifier(word) === word);
  t.strictSame(unquoted, [], 'on the keywords that need quotes');
});
