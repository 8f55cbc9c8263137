// Types for workflows that agac runs. `agac types` writes this file.

declare module "agac/api" {
  /** A run's state, when nothing more is known of it. It holds only JSON values. */
  export type State = Record<string, unknown>;
  /** The top-level keys to replace. */
  export type StatePatch<S = State> = Partial<S>;
  /** Gets a copy of the state, and returns a patch or nothing. A throw fails its task. */
  export type NodeFn<S = State> = (
    state: S,
  ) => StatePatch<S> | void | Promise<StatePatch<S> | void>;
  /** Gets the state with the source's patch applied, and returns the targets that are to run. */
  export type RouteFn<S = State> = (state: S) => Targets | Promise<Targets>;
  export type Targets = readonly (string | typeof END)[];

  /** Marks an entry: `edge(START, "first")`. A node with no incoming edge is one anyway. */
  export const START: unique symbol;
  /** Marks an exit: `edge("last", END)`. Among the targets of `condEdge`, it starts nothing. */
  export const END: unique symbol;

  const reads: unique symbol;
  const built: unique symbol;

  /** What `node` and `action` give, and `add` takes. */
  export interface Step<S = State> {
    readonly [reads]: (state: S) => void;
  }

  /** What a workflow's file exports by default, and `subgraph` takes. */
  export interface Workflow {
    readonly [built]: true;
    readonly name: string;
  }

  export interface WorkflowOptions<S = State> {
    /** The initial state. `agac start --set key=value` overlays it. */
    state?: S;
    version?: string;
    description?: string;
    author?: string;
    repository?: string;
    license?: string;
    /** The settings that its `action`s start from, as in a YAML workflow. */
    defaults?: ActionOptions;
    /** The folders of Python tools, from the project's root. */
    tool_path?: string | readonly string[];
  }

  /** The keys of an action in a YAML workflow, apart from `name`. These are the commonest. */
  export interface ActionOptions {
    name?: never;
    intent?: string;
    kind?: "llm" | "tool" | "mcp" | "agent" | "hitl" | (string & {});
    /** `run` executes once, and its reply is a patch of the state. The default is `record`. */
    granularity?: "record" | "file" | "run";
    /** A Jinja template, or `$file.Name` for one in the prompt store. It may read `state.x`. */
    prompt?: string;
    /** A schema file's name, a map from field to type, or a JSON Schema. */
    schema?: string | object;
    /** The Python function of a tool. */
    impl?: string;
    /** For `kind: "mcp"`: one of the project's `mcp_servers`, and its tool. */
    server?: string;
    tool?: string;
    /** Each is a field such as `"source.title"`, a constant, or `{ value }` to force a constant. */
    arguments?: Record<string, unknown>;
    agent?: AgentOptions;
    guard?: string | { condition: string; on_false?: "filter" | "skip" | "warn" };
    context_scope?: {
      observe?: readonly (string | object)[];
      passthrough?: readonly string[];
      drop?: readonly string[];
      [key: string]: unknown;
    };
    model_vendor?: string;
    model_name?: string;
    [key: string]: unknown;
  }

  /** The settings of `kind: "agent"`. */
  export interface AgentOptions {
    /** Built-in tools by name, and MCP tools. The default is those that only read. */
    tools?: readonly (string | { server: string; tool: string })[];
    /** The id of one of the assistant's models. It wins over `model_vendor`. */
    model?: string;
    soul?: string;
    skills?: readonly string[];
    instructions?: string;
    memory?: boolean;
    web_search?:
      | boolean
      | {
          enabled: boolean;
          max_uses?: number;
          allowed_domains?: readonly string[];
          blocked_domains?: readonly string[];
          user_location?: { city?: string; region?: string; country?: string; timezone?: string };
        };
    /** The most turns for one record. The default is 50. */
    max_iterations?: number;
    /** The dollars after which a record gets no further turn. */
    max_cost?: number;
    /** The files and folders that `read` reaches besides seed data, from the project's root. */
    read_paths?: readonly string[];
    /** The files and folders that `patch` may change in safe mode. */
    write_paths?: readonly string[];
    safe_mode?: boolean;
    bash_policy?: {
      rules?: readonly {
        name?: string;
        pattern: string;
        action: "allow" | "deny";
        enabled?: boolean;
      }[];
      default_behavior?: "ask" | "allow" | "deny";
      deny_behavior?: "ask_user" | "block";
    };
  }

  export interface NodeOptions {
    /** The seconds that the function may take. The default is 600. */
    timeout?: number;
    /** A line that says what the node is for. */
    intent?: string;
  }

  export interface WorkflowBuilder<S = State> {
    add(name: string, step: Step<S>): this;
    /** `to` follows `from`. With several edges into it, it waits for all and runs if any ran. */
    edge(from: string | typeof START, to: string | typeof END): this;
    /** After `from`, `choose` picks which of `targets` run: one, several or none. */
    condEdge(from: string, targets: Targets, choose: RouteFn<S>): this;
    /** Adds a copy of a workflow. Edges name `prefix.node`, or `prefix` for the whole. */
    subgraph(prefix: string, child: Workflow): this;
    build(): Workflow;
  }

  /** Starts a workflow. It goes by the name of its folder. */
  export function workflow<S extends object = State>(
    name: string,
    options?: WorkflowOptions<S>,
  ): WorkflowBuilder<S>;
  /** A function that runs once in a run. */
  export function node<S = State>(
    fn: NodeFn<NoInfer<S>> & ((state: S) => unknown),
    options?: NodeOptions,
  ): Step<S>;
  /** Any action of a YAML workflow, such as a call to a model. */
  export function action(options: ActionOptions): Step<unknown>;
}

declare module "agac" {
  export * from "agac/api";
}

declare module "dagman/api" {
  import type { State, Step, Workflow, WorkflowBuilder, WorkflowOptions } from "agac/api";

  export * from "agac/api";
  export type NodeBuilder = Step;
  export type WorkflowDefinition = Workflow;
  /** Files written for dagman take every key of the state to be `unknown`. */
  export function workflow(name: string, options: WorkflowOptions): WorkflowBuilder<State>;
}

declare module "dagman" {
  export * from "dagman/api";
}
