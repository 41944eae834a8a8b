export { ACTION_STATES, listActions, readAction } from '../store/actions.js';
export type { Action, ActionFilter, ActionState, Footprint, GateOptions, Preview } from '../store/actions.js';
export { countersign, type CountersignedAction } from './countersign.js';
export { previewUndo, reject, requestUndo } from './requests.js';
export { finishInterruptedActions } from './settle.js';
export { missingWriteConnection } from './write-connection.js';
export { describeOutcome } from './wording.js';
