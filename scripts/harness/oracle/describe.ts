// Programs for a person to read.
import { inspect } from 'node:util';
import type { Made } from './calls.js';
import type { Answer, ApiCall, Change } from './model.js';

const literal = (value: unknown): string =>
  inspect(value, { breakLength: Infinity, compact: true, depth: 3 });

export function describeCall(call: ApiCall): string {
  if (call.type === 'transaction') return `transaction(${literal(call.operations)})`;
  if (call.type === 'setAcl') {
    const { path, acl, version } = call;
    return `setAcl('${path}', '${acl}'${version === undefined ? '' : `, { version: ${version} }`})`;
  }
  const { type, path, data, ...options } = { path: undefined, data: undefined, ...call };
  const args = [path, data, Object.keys(options).length > 0 ? options : undefined];
  const list = args.filter((each) => each !== undefined).map(literal);
  return `${type === 'delete' ? 'deleteNode' : type}(${list.join(', ')})`;
}

export function describeAnswer(answer: Answer | undefined): string {
  if (!answer) return 'no answer';
  const { value, error, path, index } = answer;
  if (!error) return literal(value);
  return `${error}${path ? ` at ${path}` : ''}${index === undefined ? '' : `, index ${index}`}`;
}

export function describeChange({ type, path, data, acl }: Change): string {
  return [type, path, data, acl].filter(Boolean).join(' ');
}

export function describeMade({ id, call, answer }: Made): string {
  return `#${id} ${describeCall(call)} -> ${describeAnswer(answer)}`;
}
