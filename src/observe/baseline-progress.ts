export interface BaselineProgress {
  connector: string;
  table: string;
  rows: number;
  bytes: number;
}

/** The baselines that this process is copying. */
export const copying = new Set<BaselineProgress>();
