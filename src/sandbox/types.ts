/** A throwaway Postgres on loopback. It is removed by `stop`, or when this process ends. */
export interface Sandbox {
  port: number;
  /** A scratch folder, removed with the server. */
  dir: string;
  /** Where psql, pg_dump and the other programs are. Undefined under Docker. */
  binDir: string | undefined;
  major: number;
  /** The password of the superuser, postgres. */
  password: string;
  /** The URL carries `password` whatever the role, so create roles with it. */
  url: (database: string, role?: string) => string;
  stop: () => Promise<void>;
  /** Stops the server and keeps its data; `immediate` is a crash. Not available under Docker. */
  shutdown: (mode: 'fast' | 'immediate') => Promise<void>;
  /** Starts it again on the same port. Not available under Docker. */
  start: () => Promise<void>;
}

/** What a way of running Postgres is given. */
export interface ServerOptions {
  password: string;
  settings: Record<string, string>;
}

export type Server = Omit<Sandbox, 'password' | 'url'>;
