import { userInfo } from 'node:os';
import type { Runtime } from '../observe/runtime.js';

export interface ApiEnv {
  Variables: {
    runtime: Runtime;
    /** Who the record names for this request. */
    actor: string;
  };
}

/** Whoever can read the credentials on this machine. */
export function localActor(): string {
  return `local:${userInfo().username}`;
}
