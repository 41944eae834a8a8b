import { formatSize } from '../../config/units.js';
import type { Health } from '../../store/connectors.js';
import { number } from '../format.js';
import { ShortList } from './findings.js';
import { Badge, Table } from './surfaces.js';
import { Text, Time } from './text.js';

const size = (count: number | null) => (count === null ? '–' : formatSize(count));

function Status({ health }: { health: Health }) {
  if (health.faults.length > 0) return <Badge tone="bad">Needs attention</Badge>;
  return health.decoder_running ? <Badge tone="good">Recording</Badge> : <Badge tone="warn">Decoder stopped</Badge>;
}

export function HealthTable({ connectors }: { connectors: Health[] }) {
  if (connectors.length === 0)
    return (
      <p class="empty">
        No connectors yet. Add one with <code>deedglass connector postgres init</code>
      </p>
    );
  const head = (
    <>
      <th>Connector</th>
      <th>Status</th>
      <th class="wide-only">Last heard from</th>
      <th class="number wide-only">Tables</th>
      <th class="number">Behind by</th>
      <th class="number wide-only">WAL kept</th>
      <th class="number wide-only">Stored</th>
    </>
  );
  return (
    <Table label="Connectors" head={head}>
      {connectors.map((health) => (
        <>
          <tr>
            <td class="name">
              <a href={`/sessions?connector=${health.connector}`}>{health.connector}</a>
              <div class="muted small">
                <Text of={health.database} /> · {health.plugin}
              </div>
            </td>
            <td>
              <Status health={health} />
            </td>
            <td class="wide-only muted">{health.last_probe_at ? <Time at={health.last_probe_at} /> : 'never'}</td>
            <td class="number wide-only">{number(health.watched_tables)}</td>
            <td class="number">{size(health.lag_bytes)}</td>
            <td class="number wide-only">{size(health.retained_wal_bytes)}</td>
            <td class="number wide-only">{size(health.store_bytes)}</td>
          </tr>
          {(health.faults.length > 0 || !health.decoder_running) && (
            <tr class="sequel">
              <td colspan={7}>
                <ShortList items={health.faults} />
                <p class="muted">
                  <code>deedglass doctor</code> names the cause and the fix.
                </p>
              </td>
            </tr>
          )}
        </>
      ))}
    </Table>
  );
}
