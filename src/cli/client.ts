import { text } from 'node:stream/consumers';
import type { ErrorBody } from '../api/app.js';
import { Failure, FAILURES } from '../config/errors.js';

export type Query = Record<string, string | number | boolean | string[] | undefined>;

interface Request {
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body?: string;
}

interface Answer {
  status: number;
  body: AsyncIterable<Uint8Array> | null;
}

export type Send = (path: string, request: Request) => Answer | Promise<Answer>;

/** Whatever answers at DEEDGLASS_URL may be a proxy, or not Deedglass at all. */
function foreignAnswer(status: number): Failure {
  return new Failure(
    'unavailable',
    `The server answered HTTP ${status}, and not as Deedglass does.`,
    'Check DEEDGLASS_URL, and any proxy in front of the server: its time-outs must allow a long close or undo.',
  );
}

async function readJson<T>({ status, body }: Answer): Promise<T> {
  const json = body ? await text(body) : '';
  try {
    return JSON.parse(json) as T;
  } catch {
    throw foreignAnswer(status);
  }
}

/** The CLI's way to the API. */
export class Client {
  constructor(
    private readonly send: Send,
    private readonly key?: string,
  ) {}

  async get<T>(path: string, query: Query = {}): Promise<T> {
    return readJson(await this.#request(path, query));
  }

  async post<T>(path: string, body: object = {}): Promise<T> {
    return readJson(await this.#request(path, {}, JSON.stringify(body)));
  }

  async stream(path: string, query: Query = {}): Promise<AsyncIterable<Uint8Array>> {
    const { status, body } = await this.#request(path, query);
    if (!body) throw foreignAnswer(status);
    return body;
  }

  async #request(path: string, query: Query, body?: string): Promise<Answer> {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      [value ?? []].flat().map((item): [string, string] => [name, String(item)]),
    );
    const answer = await this.send(`/v1${path}?${new URLSearchParams(pairs).toString()}`, {
      method: body ? 'POST' : 'GET',
      headers: {
        ...(body && { 'content-type': 'application/json' }),
        ...(this.key && { authorization: `Bearer ${this.key}` }),
      },
      body,
    });
    if (answer.status < 300) return answer;
    const error = (await readJson<Partial<ErrorBody> | null>(answer))?.error;
    if (!error || !Object.hasOwn(FAILURES, error.kind)) throw foreignAnswer(answer.status);
    throw new Failure(error.kind, error.message, error.hint ?? undefined);
  }
}

/** A user's text as one segment of a path. Dots alone would be read as a step up. */
export function pathPart(name: string): string {
  return /^\.*$/.test(name) ? '-' : encodeURIComponent(name);
}

export function sessionPath(id: string, rest = ''): string {
  return `/observe/sessions/${pathPart(id)}${rest}`;
}

/** The key to act as, if one is set. */
export function apiKey(): string | undefined {
  const key = process.env.DEEDGLASS_API_KEY;
  if (!key) return undefined;
  if (/^[!-~]+$/.test(key.trim())) return key.trim();
  throw new Failure('unauthorized', 'DEEDGLASS_API_KEY does not hold a key.', 'Set it to the key and nothing else.');
}

/** Runs `work` against the server at DEEDGLASS_URL, or else the API in this process with the connector files in force. */
export async function withClient<T>(work: (client: Client) => Promise<T>): Promise<T> {
  const key = apiKey();
  const serverUrl = process.env.DEEDGLASS_URL;
  if (serverUrl) return work(new Client((await import('./remote.js')).sendOverHttp(serverUrl), key));
  const [{ Runtime }, { createApi }] = await Promise.all([import('../observe/runtime.js'), import('../api/app.js')]);
  return Runtime.use(async (runtime) => {
    await runtime.applyConnectorFiles();
    const api = createApi(runtime, { localAdmin: true });
    return work(new Client((path, request) => api.request(path, request), key));
  });
}
