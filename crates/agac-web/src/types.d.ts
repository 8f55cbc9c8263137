// What the server's routes answer, and what a view is given.

type Params = Record<string, string | number | null | undefined>;
type Pair = [string, string];

interface Finding {
  code: string;
  severity: "error" | "warning";
  message: string;
  fix: string | null;
  place: string | null;
  excerpt: string | null;
}

interface Placed {
  name: string;
  level: number;
  needs: string[];
}

interface Action extends Placed {
  kind: string;
  intent: string;
  /** Positions among the workflow's findings. */
  findings: number[];
  /** Null while the workflow has errors. */
  detail: {
    facts: Pair[];
    guarded: boolean;
    prompt: string | null;
    schema: object | null;
    settings: Record<string, unknown>;
    flows: Record<string, string[]>;
  } | null;
}

interface Workflow {
  name: string;
  description: string;
  path: string;
  valid: boolean;
  actions: Action[];
  findings: Finding[];
}

interface RunSummary {
  workflow: string;
  run: string;
  stepped: boolean;
  status: string;
  at: string | null;
  reviews: number;
}

type Outcome =
  | "success" | "failed" | "exhausted" | "unprocessed" | "passthrough"
  | "filtered" | "sent_elsewhere" | "deferred" | "pending";

interface Progress extends Placed {
  status: string;
  tally: Record<Outcome, number>;
  causes: { id: number; cause: string; count: number; detail: string | null; hint: string | null }[];
  warnings: Record<string, number>;
  fake: boolean;
  review: boolean;
}

interface Bill {
  calls: number;
  errors: number;
  input: number;
  output: number;
  cost: number | null;
}

interface Bin extends Bill {
  median: number | null;
  p95: number | null;
}

interface Overview {
  busy: boolean;
  stopping: boolean;
  stale: boolean;
  job: { exit_code: number | null; output: string } | null;
  stepping: {
    status: string;
    step: number;
    total: number;
    tasks: { nodeId: string; status: string; error: string | null }[];
  } | null;
  actions: Progress[];
  state: Record<string, unknown>;
  history: { id: number; command: string; started: string; finished: string | null; ending: string; bill: Bill }[];
  chart: { invocation: number; width: number; bins: Bin[] } | null;
}

interface Paged {
  total: number;
  size: number;
}

interface RecordPage extends Paged {
  stale: boolean;
  searched_all: boolean;
  rows: {
    id: string;
    row: string;
    path: string;
    outcome: string;
    reason: string | null;
    source: Pair[];
    output: Pair[];
    outputs: number;
  }[];
}

interface Call {
  attempt: number;
  kind: string;
  compiled_prompt: string;
  llm_context: string;
  response_text: string;
  model_name: string;
  finish: string;
  error: string | null;
  latency_ms: number | null;
  input_tokens: number;
  output_tokens: number;
  estimated_cost: number | null;
  /** An agent's turn has these too. */
  turn?: number;
  sub_agent?: number | null;
  system_prompt?: string | null;
  tool_calls?: { name: string; arguments: string; result: string | null; is_error: boolean }[];
}

interface Verdict {
  overall_pass?: boolean;
  outcomes?: { id: string; severity: string; passed: boolean; skipped: boolean; detail: string }[];
}

interface Passage {
  action: string;
  disposition: string;
  reason: string | null;
  outdated: boolean;
  guard: { condition: string; outcome: string } | null;
  warnings: string[];
  calls: Call[];
  output: Record<string, unknown> | null;
  splits: { source_guid: string; output: unknown; steps: Passage[] }[];
}

interface Lineage {
  source_guid: string;
  file: string;
  source: unknown;
  steps: Passage[];
}

interface ChangePage extends Paged {
  actions: { name: string; counts: { changed: number; same: number; new: number; fields: Record<string, number> } }[];
  rows: {
    row: string;
    change: { action: string; source_guid: string; fields: { field: string; before?: unknown; after?: unknown }[] };
  }[];
}

interface ReviewItem {
  key: string;
  id: string;
  row: string;
  path: string;
  fields: Record<string, unknown>;
  decision: { status: string; comment: string; reason: string | null; by: string; locked: boolean } | null;
}

interface ReviewPage extends Paged {
  review: { instructions: string; require_comment_on_reject: boolean; rejection_reasons: string[] };
  edition: string;
  approved: number;
  rejected: number;
  finished: boolean;
  items: ReviewItem[];
}

interface Scene {
  /** The element to fill. */
  root: HTMLElement;
  workflow: Workflow;
  /** A stepped run's id, or else the workflow's name. */
  run: string;
  params: URLSearchParams;
  /** Aborted when the user leaves the view. */
  signal: AbortSignal;
  mayOperate: boolean;
  /** The address of a view of the same run. */
  link(view: string, params?: Params): string;
  /** Notes parameters in the address, without drawing the view again. */
  keep(params: Params): void;
}

/** What a review needs of its scene. The user of a review's link has no other view to link to. */
type ReviewScene = Pick<Scene, "run" | "signal" | "mayOperate"> & Partial<Pick<Scene, "link">>;

/** A review that a link has opened. */
interface ReviewRight {
  run: string;
  action: string;
}
