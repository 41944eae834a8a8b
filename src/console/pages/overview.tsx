import { Hono } from 'hono';
import { queryFlag } from '../../api/input.js';
import { listActions } from '../../gate/index.js';
import { readHealth } from '../../store/connectors.js';
import { listSessions } from '../../store/sessions.js';
import { ActionTable } from '../components/action-summary.js';
import { Caught } from '../components/caught.js';
import { HealthTable } from '../components/health.js';
import { Page } from '../components/layout.js';
import { SessionBadges, SessionName, SessionTable } from '../components/session-summary.js';
import { Card, Region } from '../components/surfaces.js';
import { Time } from '../components/text.js';
import type { ConsoleEnv } from '../context.js';

const CAUGHT_SHOWN = 3;
const OTHERS_SHOWN = 5;

export const overviewPage = new Hono<ConsoleEnv>().get('/', async (c) => {
  const { store } = c.var.runtime;
  const glance = !queryFlag(c, 'counted');
  const [caught, recent, pending, connectors] = await Promise.all([
    listSessions(store, { caught: true, limit: CAUGHT_SHOWN, glance }),
    listSessions(store, { caught: false, limit: OTHERS_SHOWN, glance }),
    listActions(store, { state: 'pending', limit: OTHERS_SHOWN }),
    readHealth(store),
  ]);

  return c.render(
    <Page title="Overview" section="Overview" refresh="/?counted=true">
      <h1>Overview</h1>
      <Region id="caught">
        <section class="tight" aria-label="Caught">
          <div class="row spread">
            <h2>Caught</h2>
            <a href="/sessions?caught=true">All caught sessions</a>
          </div>
          {caught.length === 0 && (
            <p class="card empty">
              Nothing caught. A session appears here when one transaction truncates a table or changes many rows.
            </p>
          )}
          {caught.map((session) => (
            <Caught session={session}>
              <div class="row whole">
                <a href={`/sessions/${session.id}`}>
                  <strong>
                    <SessionName session={session} />
                  </strong>
                </a>
                <span class="muted">
                  {session.connector} · <Time at={session.opened_at} />
                </span>
                <SessionBadges session={{ ...session, flags: session.flags.filter((flag) => flag !== 'caught') }} />
              </div>
            </Caught>
          ))}
        </section>
      </Region>
      <Region id="pending">
        <Card title="Awaiting a countersign" aside={<a href="/gate?state=pending">All pending</a>}>
          {pending.length > 0 ? <ActionTable actions={pending} /> : <p class="empty">No undo is waiting.</p>}
        </Card>
      </Region>
      <Region id="health">
        <Card title="Connectors">
          <HealthTable connectors={connectors} />
        </Card>
      </Region>
      <Region id="recent">
        {recent.length > 0 && (
          <Card title="Latest sessions" aside={<a href="/sessions">All sessions</a>}>
            <SessionTable sessions={recent} />
          </Card>
        )}
      </Region>
    </Page>,
  );
});
