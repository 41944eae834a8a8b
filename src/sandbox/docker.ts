import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { onExit } from 'signal-exit';
import { Failure } from '../config/errors.js';
import type { Server, ServerOptions } from './types.js';

const MAJOR = 18;

/** Undefined without a Docker engine or without testcontainers, which is an optional dependency. */
async function loadTestcontainers() {
  try {
    const testcontainers = await import('testcontainers');
    await testcontainers.getContainerRuntimeClient();
    return testcontainers;
  } catch {
    return undefined;
  }
}

/** Runs the official image. Testcontainers' reaper removes it if this process ends first. */
export async function startInDocker({ password, settings }: ServerOptions): Promise<Server | undefined> {
  const testcontainers = await loadTestcontainers();
  if (!testcontainers) return undefined;

  class LoopbackContainer extends testcontainers.GenericContainer {
    onLoopback(): this {
      this.hostConfig.PortBindings = { '5432/tcp': [{ HostIp: '127.0.0.1', HostPort: '0' }] };
      return this;
    }
  }
  const container = await new LoopbackContainer(`postgres:${MAJOR}`)
    .withExposedPorts(5432)
    .onLoopback()
    .withEnvironment({ POSTGRES_PASSWORD: password, POSTGRES_INITDB_ARGS: '--encoding=UTF8 --no-locale' })
    .withCommand(['postgres', ...Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`])])
    // The image starts a server for its own set-up first.
    .withWaitStrategy(testcontainers.Wait.forLogMessage(/ready to accept connections/, 2))
    .start();

  const dir = mkdtempSync(path.join(tmpdir(), 'deedglass-'));
  const removeDir = () => {
    rmSync(dir, { recursive: true, force: true });
  };
  onExit(removeDir);
  const cannotRestart = () =>
    Promise.reject(new Failure('unavailable', 'A Postgres in Docker cannot be restarted.', 'Set PG_BIN.'));
  return {
    port: container.getMappedPort(5432),
    dir,
    binDir: undefined,
    major: MAJOR,
    shutdown: cannotRestart,
    start: cannotRestart,
    async stop() {
      await container.stop();
      removeDir();
    },
  };
}
