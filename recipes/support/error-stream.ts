import { type Observable, Subject } from 'rxjs';
import { warn } from '../../lib/diagnostics.js';
import { asError } from '../../lib/errors.js';

/** Errors that end nothing. With no subscriber they become process warnings, so none is lost. */
export class ErrorStream {
  readonly #errors = new Subject<Error>();
  readonly errors$: Observable<Error> = this.#errors.asObservable();

  readonly #fallback: (error: unknown) => void;

  constructor(fallback = warn) {
    this.#fallback = fallback;
  }

  readonly report = (error: unknown): void => {
    if (this.#errors.observed) this.#errors.next(asError(error));
    else this.#fallback(error);
  };

  complete(): void {
    this.#errors.complete();
  }
}
