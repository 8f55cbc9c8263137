// What the assistant's routes answer.

/** Text, or a tag with its children. A link has its address, and a numbered list its start, as `with`. */
type Markdown = string | { tag: string; with?: string; children: Markdown[] };

interface ChatSummary {
  id: string;
  title: string;
  parent: string | null;
  updated_at: string;
  working: boolean;
  cost: number | null;
  input_tokens: number;
  output_tokens: number;
}

interface Attachment {
  workflow: string;
  run?: string | null;
}

interface Call {
  id: string;
  name: string;
  arguments: string;
}

interface Approval {
  type: "approval";
  prompt: string;
  tool: string;
  reason: string;
  command?: string | null;
  directory?: string | null;
  path?: string | null;
  diff?: string | null;
}

interface Question {
  type: "question";
  prompt: string;
  question: string;
  options: string[];
  multi_select: boolean;
  allow_free_text: boolean;
  placeholder: string | null;
}

interface ChatReply {
  type: "reply";
  markdown: Markdown[];
  thinking: string;
  calls: Call[];
  sources: { url: string; title: string }[];
}

type ChatItem = { seq?: number } & (
  | { type: "user"; text: string; model: string | null; soul: string | null; attachments: Attachment[] }
  | ChatReply
  | { type: "result"; id: string; name: string; text: string; is_error: boolean }
  | { type: "navigate"; path: string }
  | Approval
  | Question
  | { type: "answered"; prompt: string; approved: boolean; text: string | null }
  | { type: "delegated"; call: string; session: string; task: string }
  | { type: "done"; stopped: boolean; error: string | null }
  | { type: "draft" | "delta"; text: string; thinking: string }
  | ({ type: "status" } & ChatSummary)
);

interface ChatOffer {
  enabled: boolean;
  models: Pair[];
  model: string | null;
  souls: Pair[];
  soul: string | null;
}

/** What the panel knows of the page around it. */
interface ChatPage {
  isAdmin: boolean;
  /** All that can be attached. */
  attachable(): Attachment[];
  /** Goes to one of our own pages; any other path is ignored. */
  visit(path: string): void;
  /** The project's files may have changed. */
  reread(): void;
}

interface BashRule {
  name?: string | null;
  pattern: string;
  action: string;
  enabled: boolean;
}

interface BashPolicy {
  rules: BashRule[];
  default_behavior: string;
  deny_behavior: string;
}

interface ModelEntry {
  id: string;
  name: string;
  provider: string;
  model: string;
  baseUrl?: string | null;
  apiKeyVariable?: string | null;
  hasKey?: boolean;
  contextWindow?: number | null;
  maxOutputTokens?: number | null;
  inputPrice?: number | null;
  outputPrice?: number | null;
  supportsThinking?: boolean;
}

interface RemoteNode {
  name: string;
  url: string;
  timeout: number;
}

type LibraryKind = "soul" | "skill" | "memory";

interface LibraryEntry {
  id: string;
  name: string;
  description: string;
  is_built_in: boolean;
  problem: string | null;
}

interface Account {
  name: string;
  role: string;
  tokens: { id: string; created_at: string }[];
}

interface Settings {
  config: {
    enabled: boolean;
    defaultModelId: string | null;
    toolPolicy: { tools: Record<string, boolean>; bash: BashPolicy };
    enabledSkills: string[];
    selectedSoulId: string | null;
    webSearch: {
      enabled: boolean;
      max_uses?: number | null;
      allowed_domains?: string[];
      blocked_domains?: string[];
      user_location?: Record<string, string | null> | null;
    };
  };
  /** Chat is on, be it by the variable. */
  is_enabled: boolean;
  models: ModelEntry[];
  presets: ModelEntry[];
  providers: string[];
  tools: string[];
  starter: BashPolicy;
  library: Record<LibraryKind, LibraryEntry[]>;
  nodes: RemoteNode[];
  users: Account[];
}

/** What a card of the settings page is given. */
interface Desk {
  settings: Settings;
  /** Posts a change, and draws what follows from it. */
  change<T>(route: string, body: object): Promise<T>;
  /** The same, but a refusal is shown on the page, and gives false. */
  attempt(route: string, body: object): Promise<boolean>;
  /** An element that is drawn again whenever what `pick` takes from the settings changes. */
  live<T>(pick: (settings: Settings) => T, draw: (picked: T) => import("./assets/dom.js").Child): HTMLElement;
}
