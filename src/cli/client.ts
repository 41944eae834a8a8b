import type { ErrorBody } from '../api/app.js';
import { Failure } from '../config/errors.js';

export type Query = Record<string, string | number | boolean | string[] | undefined>;
type Send = (path: string, init: RequestInit) => Response | Promise<Response>;

/** The CLI's way to the API. */
export class Client {
  constructor(private readonly send: Send) {}

  async get<T>(path: string, query: Query = {}): Promise<T> {
    return (await this.#request(path, query, {})).json() as Promise<T>;
  }

  async post<T>(path: string, body: object = {}): Promise<T> {
    const init = { method: 'POST', body: JSON.stringify(body), headers: { 'content-type': 'application/json' } };
    return (await this.#request(path, {}, init)).json() as Promise<T>;
  }

  async stream(path: string, query: Query = {}): Promise<AsyncIterable<Uint8Array>> {
    return (await this.#request(path, query, {})).body as AsyncIterable<Uint8Array>;
  }

  async #request(path: string, query: Query, init: RequestInit): Promise<Response> {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      [value ?? []].flat().map((item): [string, string] => [name, String(item)]),
    );
    const response = await this.send(`/v1${path}?${new URLSearchParams(pairs).toString()}`, init);
    if (response.ok) return response;
    const { error } = (await response.json()) as ErrorBody;
    throw new Failure(error.kind, error.message, error.hint ?? undefined);
  }
}

export function sessionPath(id: string, rest = ''): string {
  return `/observe/sessions/${encodeURIComponent(id) || '-'}${rest}`;
}

/** Runs `work` against the API in this process, with the connector files in force. */
export async function withClient<T>(work: (client: Client) => Promise<T>): Promise<T> {
  const [{ Runtime }, { createApi }] = await Promise.all([import('../observe/runtime.js'), import('../api/app.js')]);
  return Runtime.use(async (runtime) => {
    await runtime.applyConnectorFiles();
    const api = createApi(runtime);
    return work(new Client((path, init) => api.request(path, init)));
  });
}
