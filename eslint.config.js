import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// A folder of src/ may import only from those after it.
const LAYERS = 'cli serve console api gate observe baseline record decoder source store sandbox config'.split(' ');

const oneWayImports = LAYERS.slice(1).map((folder, index) => {
  const regex = `^(\\.\\.\\x2f)+(${LAYERS.slice(0, index + 1).join('|')})\\x2f`;
  const message = `Imports run one way: ${LAYERS.join(' → ')}.`;
  return {
    files: [`src/${folder}/**/*.{ts,tsx}`],
    rules: {
      'no-restricted-imports': ['error', { patterns: [{ regex, message }] }],
      // The rule above does not see import(). A selector's pattern cannot hold a slash, hence \x2f.
      'no-restricted-syntax': ['error', { selector: `ImportExpression[source.value=/${regex}/]`, message }],
    },
  };
});

export default defineConfig(
  globalIgnores(['dist', '.tap', 'tap-snapshots']),
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**/*.{ts,tsx}'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': [
        'error',
        { allowNumber: true, allowAny: false, allowBoolean: false, allowNullish: false, allowRegExp: false },
      ],
      // An empty environment variable counts as unset.
      '@typescript-eslint/prefer-nullish-coalescing': ['error', { ignorePrimitives: { string: true } }],
    },
  },
  oneWayImports,
);
