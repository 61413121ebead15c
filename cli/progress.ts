import { showStatus } from './output.js';

/** A terminal gets one line that is rewritten. With `isLogged`, a log gets a line every second. */
export function showProgress(describe: () => string, { isLogged = false } = {}): Disposable {
  const { isTTY } = process.stderr;
  const show = (): void => {
    if (isTTY) showStatus(describe());
    else if (isLogged) process.stderr.write(`${describe()}\n`);
  };
  const timer = setInterval(show, isTTY ? 100 : 1000).unref();
  if (isTTY) show();
  return {
    [Symbol.dispose]: () => {
      clearInterval(timer);
      showStatus('');
    },
  };
}
