// Prints the folder of conda-forge's build of one Postgres major version, installing it the first time.
import { fromCondaForge } from '../../dist/sandbox/fetch.js';

const major = Number(process.argv[2]);
const binaries = fromCondaForge(major);
if (binaries) {
  console.log(binaries.binDir);
} else {
  console.error(`Could not install Postgres ${major} from conda-forge. It needs micromamba, mamba or conda on PATH.`);
  process.exitCode = 1;
}
