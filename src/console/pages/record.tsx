import { Hono } from 'hono';
import { queryFlag, queryNumber, queryText } from '../../api/input.js';
import { paged } from '../../api/output.js';
import type { Verdict } from '../../record/verdict.js';
import { verifyStore } from '../../record/verify.js';
import { listRecords, type SealedRecord } from '../../store/records.js';
import { Pager } from '../components/controls.js';
import { ShortList } from '../components/findings.js';
import { Page } from '../components/layout.js';
import { Notice, Table } from '../components/surfaces.js';
import { Lines, Text, Time } from '../components/text.js';
import type { ConsoleEnv } from '../context.js';
import { address, counted } from '../format.js';

const PAGE = 25;

function Verification({ verdict: { ok, records, problems, signed } }: { verdict: Verdict }) {
  return (
    <Notice tone={ok ? 'good' : 'bad'} title={ok ? 'The record is intact' : 'The record does not verify'}>
      <p>
        Checked {counted(records, 'record')} and the frames that they pin.{' '}
        {signed ? (
          <>
            Signed up to record {signed.seq} by key <code class="hash">{signed.key}</code>.
          </>
        ) : (
          'There is no signed head here.'
        )}
      </p>
      <ShortList items={problems} />
    </Notice>
  );
}

function Entry({ record: { seq, kind, at, actor, session_id, body, hash } }: { record: SealedRecord }) {
  return (
    <tr class="entry">
      <td class="muted">{seq}</td>
      <td>
        <details>
          <summary>
            <code>{kind}</code>
          </summary>
          <div class="json">
            <Lines of={JSON.stringify({ hash, body }, null, 2)} />
          </div>
        </details>
      </td>
      <td>
        {session_id && (
          <a href={`/sessions/${session_id}`}>
            <code>{session_id}</code>
          </a>
        )}
      </td>
      <td>
        <Text of={actor} />
      </td>
      <td class="muted">
        <Time at={at} />
      </td>
    </tr>
  );
}

export const recordPage = new Hono<ConsoleEnv>().get('/', async (c) => {
  const { store } = c.var.runtime;
  const session = queryText(c, 'session');
  const before = queryNumber(c, 'before', 1, Number.MAX_SAFE_INTEGER);
  const [records, older] = paged(
    await listRecords(store, { session, before, limit: PAGE + 1 }),
    PAGE,
    ({ seq }) => seq,
  );
  const verdict = queryFlag(c, 'verify') && (await verifyStore(store));
  const head = (
    <>
      <th>No.</th>
      <th>What happened</th>
      <th>Session</th>
      <th>By</th>
      <th>When</th>
    </>
  );

  return c.render(
    <Page title="Record" section="Record">
      <header class="row spread">
        <div>
          <h1>Record</h1>
          <p class="muted">An append-only hash chain of ids, counts and digests. It never holds a row value.</p>
        </div>
        <a class="button" href={address('/record', { session, verify: true })}>
          Verify the record
        </a>
      </header>
      {verdict && <Verification verdict={verdict} />}
      {session && (
        <p class="notice info">
          Only the records of{' '}
          <code>
            <Text of={session} />
          </code>
          . <a href="/record">Show all</a>
        </p>
      )}
      <div class="card">
        {records.length === 0 ? (
          <p class="empty">Nothing has been sealed yet.</p>
        ) : (
          <Table label="Records" head={head}>
            {records.map((record) => (
              <Entry record={record} />
            ))}
          </Table>
        )}
      </div>
      <Pager
        links={{
          Newest: before !== undefined && address('/record', { session }),
          Older: older !== null && address('/record', { session, before: older }),
        }}
      />
    </Page>,
  );
});
