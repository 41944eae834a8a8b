import { Hono } from 'hono';
import { pathId, queryUndoOptions } from '../api/input.js';
import { Failure } from '../config/errors.js';
import { requestUndo } from '../gate/index.js';
import { chooseTransactions, keepWriters } from '../store/sessions.js';
import { type ConsoleEnv, formValue, formValues } from './context.js';
import { SessionView } from './session-view.js';

const CHOICES = ['include', 'exclude', 'all_except_caught'] as const;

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
  });
