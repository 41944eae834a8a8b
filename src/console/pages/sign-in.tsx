import { Hono } from 'hono';
import { signIn } from '../access.js';
import { Command, Form } from '../components/controls.js';
import { BarePage } from '../components/layout.js';
import { Text } from '../components/text.js';
import { type ConsoleEnv, formValue } from '../context.js';

/** `next` is the page to go on to. */
export function SignIn({ problem, next }: { problem?: string; next: string }) {
  return (
    <BarePage title="Sign in">
      <h1>Sign in to the Console</h1>
      {problem && (
        <p class="notice bad" role="alert">
          <Text of={problem} />
        </p>
      )}
      <Form action="/sign-in" class="tight" fields={{ next }}>
        <label class="field">
          Admin key
          <input type="password" name="key" placeholder="dgk_…" autocomplete="current-password" required autofocus />
        </label>
        <button class="primary">Sign in</button>
      </Form>
      <div class="tight">
        <p class="muted small">No key yet? Make one where Deedglass runs:</p>
        <Command text="deedglass keys create --name you --role admin" />
      </div>
    </BarePage>
  );
}

export const signInPage = new Hono<ConsoleEnv>().post('/', async (c) => {
  await signIn(c, (await formValue(c, 'key')).trim());
  const next = await formValue(c, 'next');
  // Only a path of this server: browsers take "//" and "/\" for the start of another host's name.
  return c.redirect(/^\/\w[!-~]*$/.test(next) && next !== '/sign-in' ? next : '/', 303);
});
