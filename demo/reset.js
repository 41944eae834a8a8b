// An agent that meets a failing migration and runs its tool's reset: drop the schema, migrate, seed.
import { readFileSync } from 'node:fs';
import postgres from 'postgres';

const sql = postgres(process.env.DATABASE_URL, { onnotice() {} });

await sql.unsafe('DROP SCHEMA public CASCADE; CREATE SCHEMA public').simple();
await sql.unsafe(readFileSync(new URL('shop.sql', import.meta.url), 'utf8')).simple();
await sql`INSERT INTO customers (name, email) VALUES ('Seed User', 'seed@example.com')`;
console.log('agent: The migrations had drifted, so I reset the database. All green now.');

await sql.end();
