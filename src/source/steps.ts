import { createHash, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';
import { type Connection, parseConnection } from '../config/connection.js';
import type { Credential } from '../config/credentials.js';
import type { ServerFacts } from './admin.js';

/** One transaction of init or remove. */
export interface Step {
  /** Completes "Could not …". */
  purpose: string;
  sql: string;
  /** The table whose lock it needs. */
  relid?: number;
}

/** Something that stops init, and the statement or action that puts it right. */
export interface Problem {
  problem: string;
  fix: string;
  /** The fault is in the command or the connector's file, not on the server. */
  isUsage?: boolean;
}

/** The items whose condition held. */
export function present<T>(...items: (T | false | null | undefined)[]): T[] {
  return items.filter((item): item is T => Boolean(item));
}

/** A socket that let the admin in without a password is peer authentication, which no generated role can pass. */
export function placeForLogins(admin: Connection, server: ServerFacts): Connection {
  const listensOnLoopback = /localhost|127\.0\.0\.1|0\.0\.0\.0|\*/.test(server.settings.listen_addresses ?? '');
  return admin.host.startsWith('/') && !admin.password && listensOnLoopback ? { ...admin, host: '127.0.0.1' } : admin;
}

/**
 * The saved login if there is one, otherwise a new one. Its name is new too: roles are server-wide, and another
 * machine may depend on the password of one that exists.
 */
export function chooseLogin(saved: Credential, prefix: string, server: Connection): Connection {
  const url = saved.find();
  const { user, password } = url
    ? parseConnection(url, saved.file)
    : { user: `${prefix}_${randomBytes(3).toString('hex')}`, password: randomBytes(24).toString('base64url') };
  return { ...server, user, password };
}

/** The server is sent a SCRAM verifier, so that the password reaches no log and no printed statement. */
export function passwordClause(password = ''): string {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(password, salt, 4096, 32, 'sha256');
  const key = (name: string) => createHmac('sha256', salted).update(name).digest();
  const stored = createHash('sha256').update(key('Client Key')).digest('base64');
  return `PASSWORD 'SCRAM-SHA-256$4096:${salt.toString('base64')}$${stored}:${key('Server Key').toString('base64')}'`;
}
