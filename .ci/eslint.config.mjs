import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: ['gateway/**/*.js'], languageOptions: { globals: globals.browser } },
  { files: ['**/*.cjs', '**/*.mjs'], languageOptions: { globals: globals.node } },
];
