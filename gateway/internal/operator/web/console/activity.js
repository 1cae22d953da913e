import { pageHead } from './parts.js';

export const activityView = (/** @type {string} */ item = '') => pageHead(item);
