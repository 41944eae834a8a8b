import { CommanderError } from 'commander';
import { errorCode, errorMessage, Failure, FAILURES } from '../config/errors.js';
import { createProgram } from './program.js';
import { coloursFor, printableLines, tell } from './terminal.js';

// A reader such as `head` has all that it wants.
process.stdout.on('error', (error) => {
  if (errorCode(error) !== 'EPIPE') tell(`Error: Cannot write the output: ${errorMessage(error)}`);
  process.exit(errorCode(error) === 'EPIPE' ? 0 : 1);
});

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : FAILURES.usage.exitCode;
  } else {
    const { kind, message, hint } = error instanceof Failure ? error : new Failure('failed', errorMessage(error));
    tell(
      `${coloursFor(process.stderr).red('Error:')} ${printableLines(message)}${hint ? `\n${printableLines(hint)}` : ''}`,
    );
    process.exitCode = FAILURES[kind].exitCode;
  }
}
