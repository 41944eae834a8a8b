import { Hono } from 'hono';
import { pathId, queryUndoOptions } from '../api/input.js';
import { streamText } from '../api/output.js';
import { Failure } from '../config/errors.js';
import { requestUndo } from '../gate/index.js';
import { probeBeforePlanning } from '../observe/sessions.js';
import { chooseTransactions, keepWriters, streamUndoSql } from '../store/sessions.js';
import { type ConsoleEnv, formValue, formValues } from './context.js';
import { SessionView } from './session-view.js';

const CHOICES = ['include', 'exclude', 'all_except_caught'] as const;

async function download(pieces: AsyncGenerator<string>, file: string): Promise<Response> {
  const script = await streamText(pieces, 'application/sql');
  script.headers.set('content-disposition', `attachment; filename="${file}"`);
  script.headers.set('cache-control', 'no-store');
  return script;
}

/** What the buttons on a session's page do. */
export const sessionForms = new Hono<ConsoleEnv>()
  .post('/:id/choose', async (c) => {
    const [wanted, transactions] = [await formValue(c, 'choice'), await formValues(c, 'transaction')];
    const choice = CHOICES.find((known) => known === wanted);
    if (!choice) throw new Failure('usage', `The choice is not one of ${CHOICES.join(', ')}.`);
    const { id } = await chooseTransactions(c.var.runtime.store, pathId(c), c.var.actor, choice, transactions);
    return c.redirect(`${new SessionView(c, id).link()}#${encodeURIComponent(transactions[0] ?? 'activity')}`, 303);
  })

  .post('/:id/keep-role', async (c) => {
    const writers = { roles: await formValues(c, 'role'), applications: [] };
    const { id, unknown } = await keepWriters(c.var.runtime.store, pathId(c), c.var.actor, writers);
    return c.redirect(`${new SessionView(c, id).link({ unknown })}#activity`, 303);
  })

  .post('/:id/undo', async (c) => {
    const { tables, skip_conflicts } = queryUndoOptions(c);
    const request = { tables, skip_conflicts, reason: await formValue(c, 'reason') };
    const action = await requestUndo(c.var.runtime, c.var.actor, pathId(c), request);
    return c.redirect(`/gate/${action.id}`, 303);
  })

  .on('GET', ['/:id/undo.sql', '/:id/check.sql'], async (c) => {
    const check = c.req.path.endsWith('/check.sql');
    const id = await probeBeforePlanning(c.var.runtime, pathId(c));
    const pieces = streamUndoSql(c.var.runtime.store, id, { ...queryUndoOptions(c), check });
    return download(pieces, `${check ? 'check' : 'undo'}-${id}.sql`);
  })

  .get('/:id/rescue.sql', async (c) => {
    const id = await probeBeforePlanning(c.var.runtime, pathId(c));
    return download(streamUndoSql(c.var.runtime.store, id, { without_sensitive: false }, 'rescue'), `rescue-${id}.sql`);
  });
