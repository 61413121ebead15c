import type { Command } from 'commander';
import { type AclEntry, Perms } from '../../lib/index.js';
import { asError } from '../../lib/support/index.js';
import { parseAcl, withLetters } from '../acl-text.js';
import { Caller } from '../caller.js';
import { targetOf, wantsJson, withState } from '../connection.js';
import { misuse } from '../exit.js';
import { noNode, printJson, printTable } from '../output.js';
import { examples, parsePath, refuseEmptyName } from '../usage.js';

export function acl(program: Command): void {
  const command = program
    .command('acl')
    .description("show a node's ACL, or replace it")
    .argument('<path>', 'the node', parsePath)
    .argument('[entries...]', 'scheme:id:permissions, with permissions out of cdrwa')
    .option('-f, --force', 'even if you could not change it again')
    .addHelpText('after', examples('acl /app/keys', 'acl /app/keys sasl:ops:cdrwa,world:anyone:r'));
  command.action((path: string, words: string[], { force = false }: { force?: boolean }) =>
    words.length > 0 ? replace(command, path, entriesIn(words), force) : show(command, path),
  );
}

function entriesIn(words: string[]): AclEntry[] {
  try {
    return parseAcl(words);
  } catch (error) {
    return misuse(asError(error).message);
  }
}

async function show(command: Command, path: string): Promise<void> {
  const shown = (await withState(command, (state) => state.getAcl(path)))?.acl.map(withLetters);
  if (!shown) throw noNode(path);
  if (wantsJson(command)) return printJson(shown);
  printTable(
    ['PERMISSIONS', 'SCHEME', 'ID'],
    shown.map(({ permissions, scheme, id }) => [permissions, scheme, id]),
  );
}

async function replace(
  command: Command,
  path: string,
  entries: AclEntry[],
  isForced: boolean,
): Promise<void> {
  refuseEmptyName(command);
  await withState(command, async (state) => {
    const caller = await Caller.of(state, targetOf(command).options);
    if (entries.some(({ scheme, id }) => scheme === 'auth' && id && !caller.isCalled(id))) {
      misuse(
        'The scheme auth means your own login, whatever its id: use sasl or digest for others',
      );
    }
    if (!isForced && !caller.may(Perms.ADMIN, entries)) {
      throw new Error(
        `That ACL takes ADMIN (a) on ${path} from you, so you could not change it again: ` +
          'add an entry for yourself, or pass --force',
      );
    }
    await state.setAcl(path, entries);
  });
  if (wantsJson(command)) printJson(entries.map(withLetters));
}
