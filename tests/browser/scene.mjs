// A throwaway home with a real daemon, and Chromium looking at its page.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";

// Through `require`, because `import` does not look in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");
const { SHEEPDOG, CHROMIUM, LAB, PATH } = process.env;

/** Only a test that is failing waits this long. */
const PATIENCE = 60_000;

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

export class Scene {
  root = mkdtempSync(join(tmpdir(), "sheepdog-"));
  /** In the lab, its variables lead the real CLIs to the mock model. */
  env = {
    ...(LAB ? process.env : { PATH, HOME: this.root, LANG: "C.UTF-8" }),
    SHEEPDOG_HOME: join(this.root, "home"),
  };
  /** Script errors, breaches of the content policy, and requests to anywhere else. */
  faults = [];
  #contexts = [];

  async run(...words) {
    const options = {
      env: this.env,
      cwd: LAB ? join(LAB, "work") : this.root,
      timeout: 2 * PATIENCE,
      maxBuffer: 1 << 26,
    };
    return (await promisify(execFile)(SHEEPDOG, words, options)).stdout;
  }

  async status(name) {
    return JSON.parse(await this.run("ls", "--json")).find((agent) => agent.name === name);
  }

  async serve(config = "") {
    mkdirSync(this.env.SHEEPDOG_HOME, { mode: 0o700 });
    writeFileSync(join(this.env.SHEEPDOG_HOME, "config.toml"), config);
    this.url = (await this.run("web")).trim();
    [this.base, this.token] = this.url.split("#token=");
  }

  /** Starts a stand-in for Claude Code on a script, and waits for a phase. */
  async standIn(name, script, phase, ...settings) {
    const options = ["--kind", "claude", "--prompt", script, ...settings.flatMap((it) => ["--set", it])];
    await this.run("start", name, ...options, "--", SHEEPDOG, "stand-in", "claude");
    await this.wait(name, phase);
    // A hook announces a dialog before it is drawn, and the screen from just before may come in between.
    const deadline = Date.now() + PATIENCE;
    while (phase === "needs_you" && !(await this.status(name)).question) {
      if (Date.now() > deadline) throw new Error(`${name} has drawn no dialog`);
    }
  }

  sleeper(name) {
    return this.run("start", name, "--", "sleep", "600");
  }

  wait(name, phase) {
    return this.run("wait", name, "--until", phase, "--timeout", `${PATIENCE}ms`);
  }

  async fetch(path, options = {}) {
    const response = await fetch(this.base + path, {
      headers: { Authorization: `Bearer ${this.token}` },
      ...options,
    });
    assert.equal(response.status, 200);
    return response.text();
  }

  /** Posts an event of an agent that is only watched, and is named `claude-SESSION`. */
  hook(session, event, fields = {}) {
    const body = JSON.stringify({ session_id: session, hook_event_name: event, ...fields });
    return this.fetch("hooks", { method: "POST", body });
  }

  /** A device that has not signed in. */
  async device(options = {}) {
    const context = await browser.newContext({
      viewport: { width: 1280, height: 900 },
      ignoreHTTPSErrors: true,
      ...options,
    });
    this.#contexts.push(context);
    context.setDefaultTimeout(PATIENCE);
    context.on("weberror", (error) => this.faults.push(error.error().stack));
    context.on("console", (it) => /Content Security|Trusted/.test(it.text()) && this.faults.push(it.text()));
    context.on(
      "request",
      (it) => it.url().startsWith(new URL(this.base).origin) || this.faults.push(it.url()),
    );
    return context.newPage();
  }

  /** Opens the printed address, and then an agent. */
  async open(name, options) {
    const page = await this.device(options);
    await page.goto(this.url);
    await page.getByRole("status").getByText("Live").waitFor();
    if (name) {
      if (options?.isMobile) await page.getByRole("link", { name: "Agents" }).tap();
      await row(page, name).click();
      await heading(page, name).waitFor();
    }
    return page;
  }

  async end() {
    await Promise.all(this.#contexts.map((context) => context.close()));
    const agents = JSON.parse(await this.run("ls", "--json"));
    const own = agents.filter((agent) => !agent.watched).map((agent) => agent.name);
    try {
      if (own.length > 0) await this.run("stop", ...own);
    } finally {
      await this.run("daemon", "stop");
      rmSync(this.root, { recursive: true, maxRetries: 5 });
    }
  }
}

/** A test with a scene of its own, which also fails on any fault of the page. */
export function inScene(claim, body, config = "") {
  test(claim, async (context) => {
    const scene = new Scene();
    context.after(() => scene.end());
    await scene.serve(config);
    await body(scene);
    assert.deepEqual(scene.faults, []);
  });
}

export const row = (page, name) => page.locator(`.row[data-name="${name}"]`);
export const heading = (page, name) => page.getByRole("heading", { level: 1, name, exact: true });
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const names = (page) => page.locator(".row .name").allTextContents();
export const shows = (locator, text) => locator.filter({ hasText: text }).first().waitFor();
