import { Hono } from 'hono';
import { queryChoice, queryText } from '../../api/input.js';
import { paged } from '../../api/output.js';
import { ACTION_STATES, finishInterruptedActions, listActions } from '../../gate/index.js';
import { ActionTable, isUnderWay } from '../components/action-summary.js';
import { Pager, Tabs } from '../components/controls.js';
import { Page } from '../components/layout.js';
import { Region } from '../components/surfaces.js';
import type { ConsoleEnv } from '../context.js';
import { address } from '../format.js';

const PAGE = 25;

export const gatePage = new Hono<ConsoleEnv>().get('/', async (c) => {
  await finishInterruptedActions(c.var.runtime);
  const [state, before] = [queryChoice(c, 'state', ACTION_STATES), queryText(c, 'before')];
  const found = await listActions(c.var.runtime.store, { state, before, limit: PAGE + 1 });
  const [actions, older] = paged(found, PAGE, ({ id }) => id);

  return c.render(
    <Page
      title="Gate"
      section="Gate"
      refresh={actions.some(isUnderWay) ? address('/gate', { state, before }) : undefined}
    >
      <header class="row spread">
        <div>
          <h1>Gate</h1>
          <p class="muted">Each undo waits here for a countersign, runs once, and is checked against its plan.</p>
        </div>
        <Tabs
          label="State"
          tabs={[
            ['All', '/gate', !state],
            ['Awaiting countersign', '/gate?state=pending', state === 'pending'],
          ]}
        />
      </header>
      <Region id="actions">
        <div class="card">
          {actions.length > 0 ? (
            <ActionTable actions={actions} />
          ) : (
            <p class="empty">No undo here. Request one on a session’s page.</p>
          )}
        </div>
        <Pager
          links={{
            Newest: before && address('/gate', { state }),
            Older: older && address('/gate', { state, before: older }),
          }}
        />
      </Region>
    </Page>,
  );
});
