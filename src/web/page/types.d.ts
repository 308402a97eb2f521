// The parts of the API's answers that the page reads. /api/v1/openapi.json has the whole.

interface Agent {
  name: string;
  kind: string;
  state: string;
  phase: string;
  trouble: string | null;
  detail: string | null;
  since: string;
  pid: number | null;
  command: string[];
  terminal: boolean;
  dir: string;
  outdated: boolean;
  watched: boolean;
  paused: boolean;
  restarts: number;
  exit_code: number | null;
  memory: number | null;
  reset_at: string | null;
  unnamed: boolean;
  needs_you: boolean;
  has_work_left: boolean;
  usage: Usage | null;
  /** The page adds this, from the report. */
  recovered?: boolean;
  question: Question | null;
  last_turn: { outcome: string; ended_at: string; message: string | null } | null;
}

interface Host {
  host: string;
  status: string;
  last_heard: string;
  version: string;
  agents: Agent[];
  left_out: number | null;
}

interface Question {
  id: string;
  kind: string;
  text: string;
  request: string | null;
  complete: boolean;
  options: string[];
  descriptions?: string[];
  multiple?: boolean;
  takes_text?: boolean;
  text_option?: string;
}

interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_write_tokens: number;
  cost: number | null;
}

interface Task {
  id: string;
  agent: string;
  prompt: string;
  done_when: string | null;
  state: string;
  rounds: number;
  why: string | null;
  check: { output: string } | null;
  changes: Changes | null;
  usage: Usage | null;
  session_id: string | null;
  taken_over_by: string | null;
  started_at: string | null;
  ended_at: string | null;
}

interface Changes {
  branch: string | null;
  commits: { id: string; subject: string }[];
  commit_count: number;
  changed: string[];
  changed_count: number;
  uncommitted: string[];
  uncommitted_count: number;
}

interface Conversation {
  session_id: string | null;
  entries: Said[];
  before: number | null;
}

interface Said {
  id: string;
  type: string;
  time: string | null;
  text: string;
  call: ToolUse | null;
}

interface ToolUse {
  tool: string;
  input: string;
  result: string | null;
  failed: boolean;
}

interface Report {
  tasks: Task[];
  agents: {
    name: string;
    phase: string;
    usage: Usage | null;
    decisions: { time: string; decision: string; question: string }[];
    troubles: {
      trouble: string;
      why: string;
      found_at: string;
      outcome: string;
      remedies: string[];
    }[];
  }[];
  incidents: { opened_at: string; why: string; agents: string[] }[];
  notices: { time: string; message: string }[];
}

interface LoggedEvent {
  seq: number;
  fleet_seq?: number;
  host?: string;
  time: string;
  agent: string | null;
  type: string;
  text: string;
  data: { on?: string; state?: string };
}

interface Timeline {
  from: string;
  to: string;
  spans: { phase: string; from: string; to: string }[];
  seconds: Record<string, number>;
  marks: LoggedEvent[];
}

interface Evidence {
  time: string;
  reason: string;
  cause: string;
  path: string;
  files: string[];
}

interface Subagent {
  id: string;
  type: string;
  state: string;
  inferred: boolean;
  task: string | null;
}

interface Slot {
  name: string;
  capacity: number;
  holders: string[];
  waiting: string[];
}

interface Orphan {
  pid: number;
  agent: string;
  command: string;
  age: number;
  running_for: number;
  reason: string;
  state: string;
  note: string | null;
}

/** Whose agents the board shows, this machine's or every host's, and how. */
interface Scope {
  /** `opened` is the name in the address. */
  look(opened: string | null): Promise<{ agents: Agent[]; warning: string }>;
  agentView(agent: Agent, signal: AbortSignal, refresh: () => void): Part;
  page(view: string, signal: AbortSignal): Page;
}

/** What is shown while no agent is open. */
interface Page {
  element: HTMLElement;
  showAll?(agents: Agent[]): void;
}

/** A part of the page that follows one agent. */
interface Part {
  element: HTMLElement;
  show(agent: Agent): void;
}
