import type { Context } from 'hono';
import type { ApiEnv } from '../api/context.js';
import { refuseNul } from '../api/input.js';
import type { SignIns } from './sign-ins.js';

export interface ConsoleEnv {
  Variables: ApiEnv['Variables'] & {
    signIns: SignIns;
    /** Unset for a request with a Bearer key, which a browser never sends by itself. */
    csrf?: string;
  };
}

export type ConsoleContext = Context<ConsoleEnv>;

/** Every value that the posted form gives a field. */
export async function formValues(c: ConsoleContext, name: string): Promise<string[]> {
  const form = await c.req.formData().catch(() => undefined);
  const values = form?.getAll(name).filter((value) => typeof value === 'string') ?? [];
  return values.map(refuseNul);
}

export async function formValue(c: ConsoleContext, name: string): Promise<string> {
  return (await formValues(c, name))[0] ?? '';
}
