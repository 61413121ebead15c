import { replaceBuiltIns } from './time/built-ins.js';

// First, so that no module of the client can keep a real timer or clock for itself.
replaceBuiltIns();
const { runCommand } = await import('./command.js');
process.exitCode = await runCommand(process.argv.slice(2));
