// A TypeDoc plugin that fails `npm run docs` on a public name whose comment is missing or incomplete.
import { Application, ReflectionKind } from 'typedoc';

/** @import { DeclarationReflection, Reflection, SignatureReflection } from 'typedoc' */

const CALLABLE = ReflectionKind.Function | ReflectionKind.Method | ReflectionKind.Constructor;
const VALUE = ReflectionKind.Property | ReflectionKind.Accessor;

/** @type {(app: Application) => void} */
export function load(app) {
  app.on(Application.EVENT_VALIDATE_PROJECT, (project) => {
    for (const entryPoint of project.children ?? []) {
      for (const problem of problemsOf(entryPoint, app.options.getValue('categoryOrder'))) {
        app.logger.validationWarning(problem);
      }
    }
  });
}

/** @type {(entryPoint: DeclarationReflection, topics: string[]) => Generator<string>} */
function* problemsOf(entryPoint, topics) {
  if (!hasSummary(entryPoint)) yield `The entry point ${entryPoint.name} has no summary`;
  for (const exported of entryPoint.children ?? []) {
    // Another entry point exports the same thing, and is checked for it.
    if (exported.kindOf(ReflectionKind.Reference)) continue;
    const topic = entryPoint.categories?.find(({ children }) => children.includes(exported));
    if (!topics.includes(topic?.title ?? '')) {
      yield `${exported.getFullName()} needs an @category from typedoc.json`;
    }
    for (const declaration of [exported, ...(exported.children ?? [])]) {
      for (const part of missingParts(declaration)) {
        yield `${declaration.getFullName()} has no ${part}`;
      }
    }
  }
}

/** @type {(declaration: DeclarationReflection) => Generator<string>} */
function* missingParts(declaration) {
  if (declaration.kindOf(CALLABLE)) {
    for (const signature of declaration.signatures ?? []) yield* missingFromSignature(signature);
  } else if (!hasSummary(declaration)) {
    if (!(declaration.kindOf(VALUE) && hasSummary(declaration.getSignature))) yield 'summary';
  }
}

/** @type {(signature: SignatureReflection) => Generator<string>} */
function* missingFromSignature(signature) {
  const isConstructor = signature.kindOf(ReflectionKind.ConstructorSignature);
  // The compiler supplies this constructor, so there is no place for a comment.
  if (isConstructor && !signature.parameters?.length && !signature.comment) return;
  if (!hasSummary(signature)) yield 'summary';
  const returnsValue = !isConstructor && String(signature.type) !== 'void';
  if (returnsValue && !signature.comment?.getTag('@returns')) yield '@returns';
  const makesError = isConstructor && signature.parent.parent?.name.endsWith('Error');
  if (!makesError && !signature.comment?.getTag('@throws')) yield '@throws';
}

/** @type {(reflection: Reflection | undefined) => boolean} */
function hasSummary(reflection) {
  return Boolean(reflection?.comment?.summary.length);
}
