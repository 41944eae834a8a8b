import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// A folder of src/ may import from its own layer and from those below it.
const LAYERS = [['api', 'cli', 'console'], ['observe', 'gate'], ['decoder', 'source', 'store', 'sandbox'], ['config']];

const oneWayImports = LAYERS.slice(1).map((layer, index) => {
  const above = LAYERS.slice(0, index + 1).flat();
  const pattern = {
    regex: `^(\\.\\./)+(${above.join('|')})/`,
    message: 'Imports run one way: faces → observe, gate → decoder, source, store → config.',
  };
  return {
    files: layer.map((folder) => `src/${folder}/**/*.{ts,tsx}`),
    rules: { 'no-restricted-imports': ['error', { patterns: [pattern] }] },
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
