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
}

interface LoggedEvent {
  seq: number;
  fleet_seq?: number;
  host?: string;
  time: string;
  agent: string | null;
  type: string;
  text: string;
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
}

interface Subagent {
  id: string;
  type: string;
  state: string;
  inferred: boolean;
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
  reason: string;
  state: string;
  note: string | null;
}

/** Whose agents the board shows, this machine's or every host's, and how. */
interface Scope {
  look(): Promise<{ agents: Agent[]; warning: string }>;
  agentView(agent: Agent, signal: AbortSignal, refresh: () => void): Part;
  overview(signal: AbortSignal): HTMLElement;
}

/** A part of the page that follows one agent. */
interface Part {
  element: HTMLElement;
  show(agent: Agent): void;
}
