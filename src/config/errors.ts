/** Each kind of failure, with the exit code and HTTP status that report it. */
export const FAILURES = {
  usage: { exitCode: 2, status: 400 },
  not_found: { exitCode: 2, status: 404 },
  unauthorized: { exitCode: 1, status: 401 },
  forbidden: { exitCode: 1, status: 403 },
  too_large: { exitCode: 2, status: 413 },
  state: { exitCode: 1, status: 409 },
  refused: { exitCode: 3, status: 422 },
  unavailable: { exitCode: 1, status: 503 },
  failed: { exitCode: 1, status: 500 },
} as const;

export type FailureKind = keyof typeof FAILURES;

/** A failure that a person can act on: what is wrong, and the next step. Never holds a password. */
export class Failure extends Error {
  constructor(
    readonly kind: FailureKind,
    message: string,
    readonly hint?: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The SQLSTATE or system code of an error from either driver or from Node. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message || (errorCode(error) ?? error.name) : String(error);
}
