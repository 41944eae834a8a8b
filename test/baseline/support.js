import { text } from 'node:stream/consumers';
import { sessionPath } from '../../dist/cli/client.js';
import { ROOMY } from '../support/rig.js';

/** A connector file with baselines on. */
export function withBaseline({ observe, witness, ...rest } = {}) {
  return { ...ROOMY, ...rest, witness: { ...witness, observe: { baseline: true, ...observe } } };
}

export async function rescueSql(db, { id }, query) {
  return text(await (await db.rig.client()).stream(sessionPath(id, '/rescue.sql'), query));
}

/** Prints the rescue and runs it as the tables' owner. Returns the script. */
export async function rescue(db, session, query) {
  const script = await rescueSql(db, session, query);
  await db.sql(script);
  return script;
}

/** What the catalog says of the application's objects, whatever their oids and the order of their columns. */
export async function definitions(db) {
  const rows = await db.sql(
    `with spaces as (select oid from pg_namespace where nspname !~ '^(pg_|information_schema$|deedglass)'),
          rels as (select * from pg_class where relnamespace in (table spaces))
     select concat_ws(' ', oid::regclass, relkind, relowner::regrole, relrowsecurity, relforcerowsecurity, pg_get_expr(relpartbound, oid),
              has_table_privilege('pg_monitor', oid, 'select'), obj_description(oid, 'pg_class')) as line from rels
     union all select concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated,
              attcollation, pg_get_expr(adbin, adrelid))
       from pg_attribute left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
       where attrelid in (select oid from rels) and attnum > 0 and not attisdropped
     union all select concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid)) from pg_constraint
       where connamespace in (table spaces) and contype <> 'n'
     union all select pg_get_indexdef(indexrelid) || indisvalid from pg_index where indrelid in (select oid from rels)
     union all select pg_get_triggerdef(oid) || tgenabled::text from pg_trigger where tgconstraint = 0
     union all select polname from pg_policy
     union all select enumtypid::regtype || ' ' || enumlabel from pg_enum
     union all select oid::regprocedure || ' ' || proowner::regrole from pg_proc where pronamespace in (table spaces) and prolang > 13`,
    'postgres',
  );
  return rows.map(({ line }) => line).sort();
}
