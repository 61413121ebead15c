import type { EventEmitter } from 'node:events';
import type { Command } from 'commander';
import { misuse } from './exit.js';

/** Refuses what commander would end with exit code 0, although it is hardly what was meant. */
export function refuseSlips(program: Command): void {
  const words = process.argv.slice(2);
  // It is one, though its type does not say so.
  const eventsOf = (command: Command): EventEmitter => command as unknown as EventEmitter;

  // As in `set /a x --version 3`, or `lock /l ./backup --version`.
  eventsOf(program).prependListener('option:version', () => {
    if (words.length > 1) misuse('--version stands alone. Put -- before words that are not for us');
  });
  for (const command of program.commands) {
    // As in `lock /l psql -h db1`, or `status -h zk1`.
    command.on('afterHelp', () => {
      if (command.args.every((word) => word.startsWith('-'))) return;
      misuse('Nothing was done, as -h asks for help. Put -- before words that are not for us');
    });
  }
  for (const command of [program, ...program.commands]) {
    for (const option of command.options.filter(({ required }) => required)) {
      let isGiven = false;
      eventsOf(command).prependListener(`option:${option.name()}`, (value: string) => {
        // An unset variable would otherwise turn TLS or a filter off.
        if (value === '') misuse(`${option.long} is empty`);
        if (isGiven && !option.variadic) misuse(`${option.long} is given twice`);
        isGiven = true;
      });
    }
  }
}
