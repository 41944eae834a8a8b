import { formatTableName } from './names.js';
import type { TableName } from './settings.js';

/** YAML's single quotes leave SQL's double quotes, and everything between them, alone. */
function listEntry(table: TableName): string {
  const name = formatTableName(table);
  return `    - ${name.includes('"') ? `'${name.replaceAll("'", "''")}'` : name}`;
}

/** The commented connector file that init writes when there is none. */
export function starterFile({ tables, baseline }: { tables: TableName[]; baseline: boolean }): string {
  return `# Deedglass connector settings. docs/CONFIGURATION.md describes every key.
# An edited setting applies from the next command; after editing watched_tables, run init again.

witness:
  enabled: true
  # SQL names. schema.* is every table of a schema; capitals need both quotes: 'public."Orders"'.
  watched_tables:
${tables.map(listEntry).join('\n')}
  # Columns (schema.table.column) stored only as a digest. An undo cannot write them back.
  sensitive_columns: []
  observe:
    enabled: true
    max_session: 12h # an open session closes itself after this (1m to 168h)
    caught_rows: 100 # one transaction changing this many rows of one table is "caught"
    retention: 30d # how long row images are kept
    baseline: ${String(baseline)}

decoder:
  # Raised from the default of 1000, because the big accident is the one you need undone.
  # A transaction with more changes than this is counted in full, but cannot be undone.
  max_images_per_tx: 5000000

undo:
  max_age: 7d # an older session is refused
  # Raised from the default of 1000, for the same reason.
  max_rows: 5000000
`;
}
