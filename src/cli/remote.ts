import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { errorMessage, Failure } from '../config/errors.js';
import type { Send } from './client.js';

const KEEP_ALIVE_MS = 15_000;
const CUT_HINT = 'The server goes on with what it began: "deedglass observe list" and "deedglass gate list" show it.';

function parseServerUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password && !url.search) return url;
  throw new Failure(
    'usage',
    'DEEDGLASS_URL is not the address of a Deedglass server.',
    'Give one such as https://deedglass.example.com, and put the key in DEEDGLASS_API_KEY.',
  );
}

async function* wholeBody(response: IncomingMessage, origin: string): AsyncGenerator<Uint8Array> {
  try {
    yield* response as AsyncIterable<Uint8Array>;
  } catch (cause) {
    const problem = `The answer from ${origin} was cut off, so any output above is incomplete.`;
    throw new Failure('unavailable', problem, "Run the command again. The server's log may say why.", { cause });
  }
}

/**
 * Sends to a server, and waits as long as it takes. `fetch` would give up on an answer after five minutes, which a
 * large close or undo can need. TCP keep-alives notice a server that has gone.
 */
export function sendOverHttp(serverUrl: string): Send {
  const server = parseServerUrl(serverUrl);
  const { origin } = server;
  return async (path, { method, headers, body }) => {
    const url = origin + server.pathname.replace(/\/+$/, '') + path;
    const request = (server.protocol === 'https:' ? https : http).request(url, { method, headers, agent: false });
    let wasSent = false as boolean;
    request.on('socket', (socket) => socket.setKeepAlive(true, KEEP_ALIVE_MS).once('connect', () => (wasSent = true)));
    // Once the answer has begun, its body reports what goes wrong.
    request.on('error', () => undefined).end(body);
    try {
      const [response] = (await once(request, 'response')) as [IncomingMessage];
      return { status: response.statusCode ?? 0, body: wholeBody(response, origin) };
    } catch (cause) {
      const hint = wasSent ? CUT_HINT : 'Check DEEDGLASS_URL, and that "deedglass serve" is running there.';
      throw new Failure('unavailable', `No answer from ${origin}: ${errorMessage(cause)}.`, hint, { cause });
    }
  };
}
