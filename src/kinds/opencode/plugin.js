// @ts-check
// sheepdog's plugin for OpenCode. It gives the events that matter to `sheepdog hook`, one at a time
// and in order. OpenCode waits for a plugin, so this one only queues, and it never throws.

import { spawn } from "node:child_process";

/** @type {string} A shell command that takes one event on stdin. */
const HOOK = "__SHEEPDOG_HOOK__";

/** With more waiting, the oldest is dropped: the newest say how things stand. */
const MOST_QUEUED = 256;
/** With more known, the oldest that is not at work is forgotten. */
const MOST_SESSIONS = 512;
const HOOK_PATIENCE_MS = 5000;
const EXIT_PATIENCE_MS = 2000;

/**
 * @typedef {Record<string, any>} Fields
 *
 * @typedef {object} Turn
 * @property {Set<string>} tools The calls that have started and not ended.
 * @property {Set<string>} dialogs The requests that wait for a person.
 * @property {Map<string, string>} workdirs The directory of each open call that names one.
 * @property {boolean} [answered] The model's last step ended without asking for a tool.
 * @property {string} [text] What the model said last.
 * @property {Fields} [error] Held until the turn ends, since OpenCode recovers from some.
 *
 * @typedef {object} Session
 * @property {string} id
 * @property {string} [root] For a subagent, the session that a person talks to.
 * @property {string} [agent]
 * @property {string} [prompt] Given, and not yet begun.
 * @property {Fields} [chosen] The agent and the model of that prompt.
 * @property {Turn} [turn]
 */

/** Runs the hook for each event in turn. */
class HookQueue {
  /** @type {string[]} */
  #queue = [];
  /** @type {Promise<void> | undefined} */
  #busy;

  /** @param {Fields} event */
  post(event) {
    if (this.#queue.push(JSON.stringify(event)) > MOST_QUEUED) this.#queue.shift();
    this.#busy ??= this.#drain();
  }

  /** @returns {Promise<void>} */
  finish() {
    return new Promise((done) => {
      const timer = setTimeout(done, EXIT_PATIENCE_MS);
      Promise.resolve(this.#busy).then(() => done(clearTimeout(timer)));
    });
  }

  async #drain() {
    for (let json = this.#queue.shift(); json; json = this.#queue.shift()) await deliver(json).catch(() => {});
    this.#busy = undefined;
  }
}

/**
 * @param {string} json
 * @returns {Promise<void>}
 */
function deliver(json) {
  return new Promise((done) => {
    // From `/`, because the agent may have removed its own directory.
    const hook = spawn(HOOK, {
      shell: process.platform === "win32" || "/bin/sh",
      windowsHide: true,
      cwd: "/",
      stdio: ["pipe", "ignore", "ignore"],
    });
    const timer = setTimeout(() => done(void hook.kill("SIGKILL")), HOOK_PATIENCE_MS);
    const end = () => done(clearTimeout(timer));
    hook.on("error", end).on("exit", end);
    hook.stdin.on("error", () => {}).end(json);
  });
}

/** Follows the sessions of one project, and queues an event when one of them changes. */
class Listener {
  /** @type {Map<string, Session>} */
  #sessions = new Map();
  /** @type {string | undefined} The conversation that was opened or prompted last. */
  #current;
  #hookQueue;
  #directory;

  /**
   * @param {HookQueue} hookQueue
   * @param {string} directory
   */
  constructor(hookQueue, directory) {
    this.#hookQueue = hookQueue;
    this.#directory = directory;
  }

  /**
   * @param {string} id
   * @param {Fields} said
   */
  prompted(id, { message, parts }) {
    const session = this.#session(id);
    const typed = parts.filter((/** @type {Fields} */ part) => part.type === "text" && !part.synthetic);
    session.prompt = typed.map((/** @type {Fields} */ part) => part.text).join("\n") || undefined;
    const model = message?.model && `${message.model.providerID}/${message.model.modelID}`;
    session.chosen = { agent: message?.agent, model };
    // A prompt that is queued behind a turn changes no status.
    if (session.turn) this.#begin(session);
  }

  /**
   * A permission request does not say where its command will run, and the call does.
   * @param {Fields} call
   * @param {Fields} input
   */
  called({ sessionID, callID }, { workdir }) {
    if (workdir) this.#session(sessionID).turn?.workdirs.set(callID, workdir);
  }

  /**
   * @param {string} type
   * @param {Fields} about
   */
  hear(type, about) {
    const id = about.sessionID ?? about.part?.sessionID;
    if (!id) return;
    const session = this.#session(id);
    if (type === "session.created" || type === "session.updated") {
      const parent = about.info.parentID;
      session.root = parent && (this.#session(parent).root ?? parent);
      session.agent = about.info.agent;
      if (type === "session.created" && !parent) {
        this.#current = id;
        this.#tell(session, type);
      }
    } else if (type === "session.status" && about.status.type === "busy") {
      if (!session.turn) this.#begin(session);
    } else if (session.turn) {
      this.#hearTurn(session, session.turn, type, about);
    }
  }

  /**
   * @param {Session} session
   * @param {Turn} turn
   * @param {string} type
   * @param {Fields} about
   */
  #hearTurn(session, turn, type, about) {
    switch (type) {
      case "message.part.updated":
        return this.#hearPart(session, turn, about.part);
      case "session.status":
        if (about.status.type === "idle") return this.#end(session, turn);
        return this.#tell(session, type, about);
      case "session.error":
        turn.error = about.error;
        return;
      case "session.compacted":
        return this.#tell(session, type);
      case "permission.asked":
      case "question.asked":
        turn.dialogs.add(about.id);
        return this.#tell(session, type, { ...about, workdir: turn.workdirs.get(about.tool?.callID) });
      case "permission.replied":
      case "question.replied":
      case "question.rejected":
        turn.dialogs.delete(about.requestID);
        if ([...this.#sessions.values()].some((any) => any.turn?.dialogs.size)) return;
        return this.#tell(session, type, { reply: about.reply });
    }
  }

  /**
   * @param {Session} session
   * @param {Turn} turn
   * @param {Fields} part
   */
  #hearPart(session, turn, part) {
    switch (part.type) {
      case "step-start":
        turn.error = turn.text = turn.answered = undefined;
        return;
      case "step-finish":
        turn.answered = part.reason !== "tool-calls";
        return;
      case "text":
        turn.text = part.text;
        return;
      case "compaction":
        return this.#tell(session, "session.compacting");
      case "tool": {
        // OpenCode's own `tool.execute.after` does not come for a call that fails.
        const { status, input, output, error } = part.state;
        const call = { tool: part.tool, callID: part.callID, input };
        if (status === "running" && !turn.tools.has(part.callID)) {
          turn.tools.add(part.callID);
          this.#tell(session, "tool.execute.before", call);
        } else if ((status === "completed" || status === "error") && turn.tools.delete(part.callID)) {
          turn.workdirs.delete(part.callID);
          this.#tell(session, "tool.execute.after", { ...call, output: output ?? error });
        }
      }
    }
  }

  /** @param {Session} session */
  #begin(session) {
    session.turn ??= { tools: new Set(), dialogs: new Set(), workdirs: new Map() };
    if (!session.root) this.#current = session.id;
    const { prompt, chosen } = session;
    this.#tell(session, "session.status", { status: { type: "busy" }, prompt, chosen });
    session.prompt = session.chosen = undefined;
  }

  /**
   * @param {Session} session
   * @param {Turn} turn
   */
  #end(session, { error, answered, text }) {
    session.turn = undefined;
    if (error) this.#tell(session, "session.error", { error });
    else if (answered) this.#tell(session, "session.idle", { outcome: "completed", text });
    else this.#tell(session, "session.idle", { outcome: "interrupted" });
  }

  /**
   * @param {Session} session
   * @param {string} type
   * @param {Fields} about
   */
  #tell({ id, root, agent }, type, about = {}) {
    // A run has one conversation. One that a person has left must not end the turn of the next.
    if (process.env.SHEEPDOG_RUN && !root && id !== this.#current) return;
    const source = { root, agent, directory: this.#directory, pid: process.pid, time: Date.now() };
    this.#hookQueue.post({ type, properties: { ...about, sessionID: id }, ...source });
  }

  /**
   * @param {string} id
   * @returns {Session}
   */
  #session(id) {
    const session = this.#sessions.get(id) ?? { id };
    if (this.#sessions.set(id, session).size > MOST_SESSIONS) {
      const oldest = [...this.#sessions.values()].find((any) => !any.turn);
      if (oldest) this.#sessions.delete(oldest.id);
    }
    return session;
  }
}

/**
 * @template {unknown[]} Arguments
 * @param {(...args: Arguments) => void} handle
 * @returns {(...args: Arguments) => Promise<void>}
 */
function harmless(handle) {
  return async (...args) => {
    try {
      handle(...args);
    } catch {
      // An event of a shape that is new to this plugin is worth less than the agent.
    }
  };
}

/**
 * @param {{directory: string}} project
 * @returns {Promise<Fields>}
 */
export async function Sheepdog(project) {
  // It is loaded twice when sheepdog launches an OpenCode that also has it installed.
  const shared = /** @type {Fields} */ (globalThis);
  shared.sheepdogProjects ??= new WeakSet();
  const heard = shared.sheepdogProjects;
  if (heard.has(project)) return {};
  heard.add(project);

  const hookQueue = new HookQueue();
  const listener = new Listener(hookQueue, project.directory);
  return {
    event: harmless((/** @type {Fields} */ { event }) => listener.hear(event.type, event.properties)),
    "chat.message": harmless((/** @type {Fields} */ input, /** @type {Fields} */ output) =>
      listener.prompted(input.sessionID, output),
    ),
    "tool.execute.before": harmless((/** @type {Fields} */ call, /** @type {Fields} */ { args }) =>
      listener.called(call, args),
    ),
    dispose: () => hookQueue.finish(),
  };
}
