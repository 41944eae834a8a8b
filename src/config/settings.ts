/** A table as the connector's file names it, unquoted. A null table means every table of the schema. */
export interface TableName {
  schema: string;
  table: string | null;
}

export interface ColumnName {
  schema: string;
  table: string;
  column: string;
}

/** A connector's file with every default filled in. Durations are seconds and sizes are bytes. */
export interface Settings {
  witness: {
    enabled: boolean;
    watched_tables: TableName[];
    sensitive_columns: ColumnName[];
    attribution: boolean | string[];
    observe: {
      enabled: boolean;
      max_session: number;
      caught_rows: number;
      retention: number;
      baseline: boolean;
      baseline_max_size: number;
    };
  };
  decoder: { max_images_per_tx: number; retention: number; heartbeat: number; max_store_size: number };
  undo: { max_age: number; max_rows: number; url_env: string; self_countersign: boolean };
}
