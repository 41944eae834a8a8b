import { rmSync } from 'node:fs';
import { Failure } from './errors.js';
import { checkConnectorName, homePath, readIfPresent, writePrivate } from './home.js';

/** One secret: a file under `credentials/`, or the environment variable that replaces it. */
export class Credential {
  readonly file: string;

  constructor(
    fileName: string,
    readonly variable: string,
  ) {
    this.file = homePath('credentials', fileName);
  }

  find(): string | undefined {
    return process.env[this.variable] || readIfPresent(this.file)?.trim();
  }

  read(): string {
    const value = this.find();
    if (value) return value;
    throw new Failure(
      'usage',
      `Deedglass is not set up here: ${this.file} does not exist.`,
      `Run "deedglass connector postgres init --name NAME --url URL", or set DEEDGLASS_HOME or ${this.variable}.`,
    );
  }

  save(value: string): void {
    writePrivate(this.file, `${value}\n`);
  }

  forget(): void {
    rmSync(this.file, { force: true });
  }
}

function ofConnector(name: string, kind: string): Credential {
  const variable = `DEEDGLASS_${kind}_${checkConnectorName(name)}`.replaceAll('-', '_').toUpperCase();
  return new Credential(`${name}.${kind}`, variable);
}

export const credentials = {
  storeUrl: () => new Credential('store-url', 'DEEDGLASS_STORE_URL'),
  signingKey: () => new Credential('signing-key', 'DEEDGLASS_SIGNING_KEY'),
  witnessUrl: (connector: string) => ofConnector(connector, 'witness-url'),
  digestKey: (connector: string) => ofConnector(connector, 'digest-key'),
};
