import { pageHead } from './parts.js';

export const addDialog = (/** @type {string} */ item = '') => pageHead(item);
