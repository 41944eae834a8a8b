import { Hono } from 'hono';
import { queryFlag, queryText } from '../../api/input.js';
import { paged } from '../../api/output.js';
import { listConnectors } from '../../store/connectors.js';
import { listSessions } from '../../store/sessions.js';
import { Pager } from '../components/controls.js';
import { Page } from '../components/layout.js';
import { isRecording, SessionTable, STATES } from '../components/session-summary.js';
import { Region } from '../components/surfaces.js';
import type { ConsoleEnv } from '../context.js';
import { address } from '../format.js';

const PAGE = 25;

function Choice({ name, any, options, chosen }: { name: string; any: string; options: string[][]; chosen?: string }) {
  return (
    <select name={name} aria-label={name}>
      <option value="">{any}</option>
      {options.map(([value, text]) => (
        <option value={value} selected={value === chosen}>
          {text ?? value}
        </option>
      ))}
    </select>
  );
}

export const sessionsPage = new Hono<ConsoleEnv>().get('/', async (c) => {
  const { store } = c.var.runtime;
  const filter = { connector: queryText(c, 'connector'), state: queryText(c, 'state'), caught: queryFlag(c, 'caught') };
  const glance = !queryFlag(c, 'counted');
  const before = queryText(c, 'before');
  const [connectors, found] = await Promise.all([
    listConnectors(store),
    listSessions(store, { ...filter, before, limit: PAGE + 1, glance }),
  ]);
  const [sessions, older] = paged(found, PAGE, ({ id }) => id);
  const isFiltered = Object.values(filter).some(Boolean);
  // At a glance, a large open session is not known to be caught yet.
  const willChange = sessions.some(isRecording) || (glance && filter.caught);
  const refresh = willChange ? address('/sessions', { ...filter, before, counted: true }) : undefined;

  return c.render(
    <Page title="Sessions" section="Sessions" refresh={refresh}>
      <div class="row spread">
        <h1>Sessions</h1>
        <form class="row" action="/sessions" role="search">
          <Choice
            name="connector"
            any="Any connector"
            options={connectors.map(({ name }) => [name])}
            chosen={filter.connector}
          />
          <Choice
            name="state"
            any="Any state"
            options={Object.entries(STATES).map(([state, [name]]) => [state, name])}
            chosen={filter.state}
          />
          <label>
            <input type="checkbox" name="caught" value="true" checked={filter.caught} />
            Caught only
          </label>
          <button>Filter</button>
        </form>
      </div>
      <Region id="sessions">
        <div class="card">
          {sessions.length > 0 ? (
            <SessionTable sessions={sessions} />
          ) : (
            <p class="empty">
              {isFiltered ? (
                <>
                  No session matches. <a href="/sessions">Show all</a>
                </>
              ) : (
                <>
                  No sessions yet. Record one with <code>deedglass observe run -- ./agent.sh</code>
                </>
              )}
            </p>
          )}
        </div>
        <Pager
          links={{
            Newest: before && address('/sessions', filter),
            Older: older && address('/sessions', { ...filter, before: older }),
          }}
        />
      </Region>
    </Page>,
  );
});
