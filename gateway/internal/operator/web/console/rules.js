import { pageHead } from './parts.js';

export const rulesView = (/** @type {string} */ item = '') => pageHead(item);
