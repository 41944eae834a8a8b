import { randomBytes } from 'node:crypto';

export const SIGN_IN_SECONDS = 12 * 60 * 60;
const MOST_SIGN_INS = 10_000;

export interface SignIn {
  /** Checked again at every request, so that revoking it ends the sign-in. */
  key: string;
  /** What each form must send back. */
  csrf: string;
  endsAt: number;
}

const randomToken = () => randomBytes(32).toString('base64url');

/** Who is signed in. A browser sends a host's cookies to all its ports, so the cookie is a token and never the key. */
export class SignIns {
  readonly #byToken = new Map<string, SignIn>();

  start(key: string): string {
    for (const [oldest, { endsAt }] of this.#byToken) {
      if (endsAt > Date.now() && this.#byToken.size < MOST_SIGN_INS) break;
      this.#byToken.delete(oldest);
    }
    const token = randomToken();
    this.#byToken.set(token, { key, csrf: randomToken(), endsAt: Date.now() + SIGN_IN_SECONDS * 1000 });
    return token;
  }

  find(token = ''): SignIn | undefined {
    const signIn = this.#byToken.get(token);
    return signIn && signIn.endsAt > Date.now() ? signIn : undefined;
  }

  end(token = ''): void {
    this.#byToken.delete(token);
  }
}
