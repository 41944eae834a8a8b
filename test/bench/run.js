// Runs the named benchmarks, or all of them. docs/PERFORMANCE.md has the method and the current figures.
import { bulk, oltp } from './backlog.js';
import { control } from './control.js';
import { interfaces } from './interfaces.js';
import { store } from './large-store.js';
import { latency } from './latency.js';
import { memory } from './memory.js';
import { overhead } from './overhead.js';
import { rescue } from './rescue.js';
import { undo } from './undo.js';
import { wide } from './wide.js';

const BENCHMARKS = { bulk, oltp, undo, latency, overhead, memory, wide, interfaces, control, rescue, store };

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const unknown = names.filter((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown.length > 0) {
  console.error(`No benchmark is named ${unknown.join(', ')}. There are: ${Object.keys(BENCHMARKS).join(', ')}.`);
  process.exit(2);
}
for (const name of names) {
  console.log(name);
  await BENCHMARKS[name]();
}
