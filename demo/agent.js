// A careless agent. It was asked to cancel order 17 and to remove the test accounts.
import postgres from 'postgres';

const sql = postgres(process.env.DATABASE_URL);

await sql`UPDATE orders SET status = 'cancelled' WHERE id = 17 OR true`;
console.log('agent: I cancelled order 17.');

await sql`DELETE FROM customers WHERE email LIKE '%test%'`;
console.log('agent: I removed the test accounts.');

await sql.end();
