import { runSuite } from '../support/mocha.js';

await runSuite('soak');
