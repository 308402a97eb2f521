// @ts-check
// sheepdog's extension for Pi. It gives Pi's events to `sheepdog hook`, in the format of Claude Code's hooks.
// Pi waits for each handler, which keeps the events in order. No handler throws or changes anything.

import { spawn } from "node:child_process";

/** @type {string} A shell command that takes one event on stdin. */
const HOOK = "__SHEEPDOG_HOOK__";

const HOOK_PATIENCE_MS = 5000;

/** @typedef {Record<string, any>} Fields */

/**
 * @param {Fields} payload
 * @returns {Promise<void>}
 */
function runHook(payload) {
  return new Promise((done) => {
    const json = JSON.stringify(payload);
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

/**
 * How a turn has ended. Pi says so only in the model's last message.
 * @param {Fields | undefined} answer
 * @param {boolean} isAborted
 * @returns {Fields}
 */
function ending(answer, isAborted) {
  if (isAborted || answer?.stopReason === "aborted") return { hook_event_name: "Interrupt" };
  if (answer?.stopReason === "error") return { hook_event_name: "StopFailure", message: answer.errorMessage };
  /** @type {Fields[]} */
  const parts = answer?.content ?? [];
  return { hook_event_name: "Stop", message: parts.flatMap((part) => part.text ?? []).join("\n") };
}

/**
 * @param {Fields} context
 * @returns {Fields}
 */
function about({ cwd, model, sessionManager, thinkingLevel }) {
  return {
    session_id: sessionManager.getSessionId(),
    transcript_path: sessionManager.getSessionFile(),
    cwd,
    pid: process.pid,
    model: model && `${model.provider}/${model.id}`,
    thinking: thinkingLevel,
  };
}

/** @param {Fields} pi */
export default function (pi) {
  /** @type {{answer?: Fields} | undefined} Pi's retries and follow-ups are all part of one turn. */
  let turn;
  /** @type {string | undefined} Given, and not yet begun. */
  let prompt;
  /** @type {Map<string, Fields>} The input of each open call, which the event of its end leaves out. */
  const inputs = new Map();

  /** @type {Record<string, (event: Fields) => Fields | undefined>} */
  const payloads = {
    session_start: ({ reason }) =>
      reason === "reload" ? undefined : { hook_event_name: "SessionStart", source: reason === "new" ? "clear" : reason },
    session_shutdown: ({ reason }) => (reason === "reload" ? undefined : { hook_event_name: "SessionEnd", reason }),
    before_agent_start(event) {
      prompt = event.prompt;
      return undefined;
    },
    agent_start() {
      if (turn) return undefined;
      const payload = { hook_event_name: "UserPromptSubmit", prompt };
      turn = {};
      prompt = undefined;
      return payload;
    },
    message_end({ message }) {
      if (turn && message.role === "assistant") turn.answer = message;
      return undefined;
    },
    agent_settled({ aborted }) {
      const payload = turn && ending(turn.answer, aborted);
      turn = undefined;
      inputs.clear();
      return payload;
    },
    tool_execution_start({ toolCallId, toolName, args }) {
      inputs.set(toolCallId, args);
      return { hook_event_name: "PreToolUse", tool_use_id: toolCallId, tool_name: toolName, tool_input: args };
    },
    tool_execution_end({ toolCallId, toolName, result }) {
      const call = { tool_use_id: toolCallId, tool_name: toolName, tool_input: inputs.get(toolCallId) };
      inputs.delete(toolCallId);
      return { hook_event_name: "PostToolUse", ...call, tool_response: result?.content };
    },
    ui_prompt_start: ({ title }) => ({ hook_event_name: "DialogOpened", message: title }),
    ui_prompt_end: () => ({ hook_event_name: "DialogClosed" }),
    session_before_compact: () => ({ hook_event_name: "PreCompact" }),
    session_compact: () => ({ hook_event_name: "PostCompact" }),
    session_compact_failed: () => ({ hook_event_name: "PostCompact" }),
    model_select: () => ({ hook_event_name: "PostModelSwitch" }),
    thinking_level_select: () => ({ hook_event_name: "PostModelSwitch" }),
  };

  for (const [name, payloadOf] of Object.entries(payloads)) {
    pi.on(name, async (/** @type {Fields} */ event, /** @type {Fields} */ context) => {
      try {
        const payload = payloadOf(event);
        if (payload) await runHook({ ...about(context), ...payload });
      } catch {
        // A lost event is better than an error in the agent's conversation.
      }
    });
  }
}
