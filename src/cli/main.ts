import { CommanderError } from 'commander';
import { errorCode, errorMessage, Failure, FAILURES } from '../config/errors.js';
import { createProgram } from './program.js';
import { coloursFor, printableLines, tell } from './terminal.js';

process.stdout.on('error', (error) => {
  // A reader such as `head` has all that it wants.
  if (errorCode(error) === 'EPIPE') process.exit();
  tell(`Error: Cannot write the output: ${errorMessage(error)}`);
  process.exit(FAILURES.failed.exitCode);
});
// With nobody left to read the messages, a session must still be sealed and its command's exit code passed on.
process.stderr.on('error', () => undefined);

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
