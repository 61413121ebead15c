import type { NodeEvent } from '../node.js';
import { parentPath } from '../paths.js';
import type { LinkListener } from '../session/link.js';

/** `'rearm'` means that the server has forgotten the watch, and anything may have changed. */
export type WatchListener = (type: NodeEvent['type'] | 'rearm', path: string) => void;

/** The server keeps one watch per path and kind; this fans its events out. */
export class EventRouter implements LinkListener {
  readonly #nodes = new Map<string, Set<WatchListener>>();
  readonly #subtrees = new Map<string, Set<WatchListener>>();

  get watchedPaths(): number {
    return this.#nodes.size + this.#subtrees.size;
  }

  /** Returns a function that stops listening. */
  listen(path: string, listener: WatchListener): () => void {
    return add(this.#nodes, path, listener);
  }

  listenToSubtree(root: string, listener: WatchListener): () => void {
    return add(this.#subtrees, root, listener);
  }

  event({ type, path }: NodeEvent): void {
    tell(this.#nodes.get(path), type, path);
    for (let root = path; this.#subtrees.size > 0; root = parentPath(root)) {
      tell(this.#subtrees.get(root), type, path);
      if (root === '/') break;
    }
  }

  reconnected(): void {
    for (const [path, listeners] of [...this.#nodes, ...this.#subtrees]) {
      tell(listeners, 'rearm', path);
    }
  }
}

function add(
  table: Map<string, Set<WatchListener>>,
  path: string,
  listener: WatchListener,
): () => void {
  const listeners = table.get(path) ?? new Set();
  table.set(path, listeners.add(listener));
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) table.delete(path);
  };
}

/** A listener that is added during an event must not hear it; one that is removed must not either. */
function tell(
  listeners: Set<WatchListener> | undefined,
  ...event: Parameters<WatchListener>
): void {
  for (const listener of [...(listeners ?? [])]) if (listeners?.has(listener)) listener(...event);
}
