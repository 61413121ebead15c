import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

export interface Conversation {
  (line: string): Promise<string>;
  close(): void;
}

/** Starts a program that answers each line with one line, and that ends with its input. */
export function converse(command: string, args: string[]): Conversation {
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  const ask = async (line: string): Promise<string> => {
    child.stdin.write(`${line}\n`);
    const answer = await answers.next();
    const text = answer.done ? 'threw: it has exited' : answer.value;
    if (text.startsWith('threw'))
      throw new Error(`${command}, asked ${line.slice(0, 80)}: ${text}`);
    return text;
  };
  return Object.assign(ask, { close: () => void child.kill() });
}
