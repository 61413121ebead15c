// What the manual promises of writes, as a function from one state of the server to the next. A call
// whose outcome is unknown leads to several, so the model follows every state that is still possible.

/** A state maps each path that exists to its value and to `persistent`, `ephemeral` or `kept`. */
const put = (state, path, value, kind) => ({ ...state, [path]: { value, kind } });
const without = (state, path) =>
  Object.fromEntries(Object.entries(state).filter(([each]) => each !== path));
const refused = (state, outcome) => [{ state, outcome }];
const applied = (state, outcome = 'ok') => [{ state, outcome }];

/** Versions are not followed, as a repeated write or a restored node changes them. 99 is never right, and -1 always. */
function ifVersion(state, path, version, outcomes) {
  if (version === undefined) return outcomes;
  if (!state[path]) return refused(state, 'NO_NODE');
  if (version === -1) return outcomes;
  return [...refused(state, 'BAD_VERSION'), ...(version === 99 ? [] : outcomes)];
}

/** Each gives the outcomes that a call may have, with the state that each leaves. */
const RULES = {
  create: (state, { path, value, mode }) =>
    state[path] ? refused(state, 'NODE_EXISTS') : applied(put(state, path, value, mode)),
  set: (state, { path, value, version }) =>
    ifVersion(
      state,
      path,
      version,
      applied(put(state, path, value, state[path]?.kind ?? 'persistent')),
    ),
  keep: (state, { path, value }) =>
    state[path]?.kind === 'persistent'
      ? refused(state, 'NODE_EXISTS')
      : applied(put(state, path, value, 'kept')),
  update(state, { path, value, keeps }) {
    const next = `${state[path]?.value ?? ''}+${value}`;
    if (keeps && state[path]?.kind === 'persistent') return refused(state, 'NODE_EXISTS');
    return applied(
      put(state, path, next, keeps ? 'kept' : (state[path]?.kind ?? 'persistent')),
      next,
    );
  },
  delete: (state, { path, version }) =>
    ifVersion(state, path, version, applied(without(state, path))),
  release: (state, { path }) =>
    applied(state[path]?.kind === 'persistent' ? state : without(state, path)),
  clear: () => applied({}),
  move: (state, { path, second, value }) =>
    state[path] && state[second] && path !== second
      ? applied(put(without(state, path), second, value, state[second].kind))
      : refused(state, 'NO_NODE'),
};

/** The state with any of the chosen nodes gone. */
function lacking(state, isChosen) {
  const chosen = Object.keys(state).filter((path) => isChosen(state[path]));
  return chosen.reduce(
    (states, path) => [...states, ...states.map((each) => without(each, path))],
    [state],
  );
}

/**
 * Follows which paths the client remembers as ephemeral: `true`, `false`, or `'perhaps'` after a call
 * that may not have told it. A write does not make such a path's node again.
 */
function remember(ephemeral, { rule, path, mode, keeps, outcome }) {
  const isKeeping = rule === 'keep' || keeps;
  if (!isKeeping && !['create', 'delete', 'release', 'clear', 'move'].includes(rule)) return;
  for (const each of rule === 'clear' ? Object.keys(ephemeral) : [path]) {
    if (outcome === 'ok' && !isKeeping) ephemeral[each] = rule === 'create' && mode === 'ephemeral';
    else if (isKeeping || ['unknown', 'NO_NODE'].includes(outcome)) ephemeral[each] = 'perhaps';
  }
}

function outcomesOf(state, call, wasEphemeral) {
  const outcomes = RULES[call.rule](state, call);
  const wouldCreate = ['set', 'update'].includes(call.rule) && !call.keeps && !state[call.path];
  if (!wouldCreate || !wasEphemeral) return outcomes;
  return [...(wasEphemeral === 'perhaps' ? outcomes : []), ...refused(state, 'NO_NODE')];
}

function successors(state, call, wasEphemeral) {
  const outcomes = outcomesOf(state, call, wasEphemeral);
  if (call.outcome === 'CONNECTION') return [state];
  if (call.outcome !== 'unknown') {
    return outcomes.filter(({ outcome }) => outcome === call.outcome).map((each) => each.state);
  }
  if (call.rule === 'clear') return lacking(state, () => true);
  const states = outcomes.map((each) => each.state);
  // Only a delete that succeeds ends the keeping, so the node returns beside the rest of the transaction.
  if (call.rule === 'move' && state[call.path]?.kind === 'kept')
    states.push({ ...states[0], [call.path]: state[call.path] });
  // A write that would have started keeping a plain ephemeral node may have changed only its data.
  const written = state[call.path]?.kind === 'ephemeral' && states[0][call.path];
  return [
    state,
    ...states,
    ...(written ? [put(state, call.path, written.value, 'ephemeral')] : []),
  ];
}

/**
 * The states that the calls may have left, in the order of their starts. It throws at the first call
 * whose outcome no state explains. Around a call that `raced` an expiry, plain ephemeral nodes may go.
 */
export function possibleStates(calls) {
  let states = [{}];
  const ephemeral = {};
  for (const [index, call] of calls.entries()) {
    const before = states;
    if (call.rule === 'expire' || call.raced)
      states = states.flatMap((state) => lacking(state, ({ kind }) => kind === 'ephemeral'));
    if (call.rule !== 'expire')
      states = states.flatMap((state) => successors(state, call, ephemeral[call.path]));
    remember(ephemeral, call);
    if (call.raced)
      states = states.flatMap((state) => lacking(state, ({ kind }) => kind === 'ephemeral'));
    states = [
      ...new Map(
        states.map((state) => [JSON.stringify(Object.entries(state).sort()), state]),
      ).values(),
    ];
    if (states.length > 0) continue;
    const history = calls.slice(0, index + 1).map((each) => JSON.stringify(each));
    throw new Error(
      `No state explains the last of\n${history.join('\n')}\nafter ${JSON.stringify(before)}`,
    );
  }
  return states;
}
