// The page on a phone, behind Caddy with TLS and a path, with the real Claude Code and Codex. It runs in the lab.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";

import { heading, inScene, PHONE, press, region, Scene, shows } from "./scene.mjs";

const { LAB, HOME } = process.env;

/** The lab has a network of its own, so these ports are free. */
const PORTS = { one: 7071, two: 7072 };
const config = (path) =>
  `[daemon]\nlisten = "127.0.0.1:${PORTS[path]}"\npublic_url = "https://localhost:8443/${path}"`;

const routes = Object.entries(PORTS).map(
  ([path, port]) => `handle /${path}* {\nuri strip_prefix /${path}\nreverse_proxy 127.0.0.1:${port}\n}`,
);
const general = "{\nadmin off\nskip_install_trust\nauto_https disable_redirects\n}";
writeFileSync(
  join(LAB, "Caddyfile"),
  `${general}\nlocalhost:8443 {\ntls internal\nencode gzip\n${routes.join("\n")}\n}\n`,
);
const caddy = spawn("caddy", ["run"], { cwd: LAB });
after(() => caddy.kill());
for await (const line of createInterface(caddy.stderr)) if (line.includes("certificate obtained")) break;
caddy.stderr.resume();

const CLIS = {
  claude: ["claude", "--permission-mode", "manual"],
  codex: ["codex", "--sandbox", "read-only", "--ask-for-approval", "on-request"],
};

const numbered = (count, line) => Array.from({ length: count }, (_, at) => line(at + 1)).join("\n");
const behindProxy = (claim, body) => inScene(claim, body, config("one"));

async function send(page, text, button = "Send") {
  await page.getByLabel("Prompt", { exact: true }).fill(text);
  await press(page, button);
  await page.waitForFunction(() => document.querySelector(".composer textarea").value === "");
}

const answers = (page) => region(page, "Conversation").locator(".answer");

for (const [cli, command] of Object.entries(CLIS)) {
  behindProxy(
    `${cli}: a tall request and a tall answer are whole, also once it has stopped`,
    async (scene) => {
      const script = numbered(60, (number) => `touch ${cli}${number}`);
      await scene.run("start", "api", "--prompt", `go %%ask ${script}%% now`, "--", ...command);
      const page = await scene.open("api", PHONE);
      await shows(region(page, "Question").locator(".request"), `${cli}60`);
      assert.equal(await region(page, "Question").locator(".request").textContent(), script);
      await region(page, "Question").getByRole("button", { name: /^Yes/ }).first().tap();
      await shows(answers(page), "MOCK_DONE");
      assert.ok(existsSync(join(LAB, "work", `${cli}60`)));

      const long = numbered(100, (number) => `<b>line</b> [${number}](http://localhost/)`);
      await scene.wait("api", "idle");
      await send(page, `go %%say ${long}%% now`);
      await shows(answers(page), "[100]");
      await scene.run("stop", "api");
      await page.reload();
      await shows(answers(page), "[100]");
      assert.equal(await answers(page).last().textContent(), long);
      await region(page, "Conversation").locator("summary").tap();
      await shows(region(page, "Conversation").locator(".call pre"), `touch ${cli}59`);
    },
  );

  behindProxy(`${cli}: a turn is interrupted with what to do instead`, async (scene) => {
    await scene.run("start", "api", "--prompt", "go %%slow 300%% now", "--", ...command);
    await scene.wait("api", "thinking");
    const page = await scene.open("api", PHONE);
    await send(page, "rather %%say Turned round%% now", "Interrupt and send");
    await shows(answers(page), "Turned round");
  });
}

behindProxy(
  "several questions are answered with boxes and free text, and a window is dismissed",
  async (scene) => {
    const options = (...labels) => labels.map((label) => ({ label, description: `Something ${label}` }));
    const questions = [
      { question: "Which woods?", header: "Wood", multiSelect: true, options: options("Oak", "Pine", "Ash") },
      { question: "Which colour?", header: "Colour", multiSelect: false, options: options("Red", "Green") },
    ];
    const prompt = `go %%call AskUserQuestion ${JSON.stringify({ questions })}%% now`;
    await scene.run("start", "api", "--prompt", prompt, "--", ...CLIS.claude);
    const page = await scene.open("api", PHONE);
    const asked = region(page, "Question");
    for (const label of ["Something Oak", "Something Ash"]) await asked.getByLabel(label).check();
    await press(asked, "Answer");
    await shows(asked, "Which colour?");
    await asked.getByLabel("Your own answer").fill("Sky blue");
    await press(asked, "Answer");
    await press(asked, "Submit answers");
    await shows(answers(page), "MOCK_DONE");
    await region(page, "Conversation").locator("summary").tap();
    await shows(region(page, "Conversation").locator(".result"), /Oak, Ash.*Sky blue/s);

    await scene.wait("api", "idle");
    await send(page, "/cost");
    await press(asked, "Dismiss");
    await asked.waitFor({ state: "hidden" });
    await send(page, "go %%say Back again%% now");
    await shows(answers(page), "Back again");
  },
);

behindProxy("a long conversation is read back a page at a time, with no gap and no repeat", async (scene) => {
  await scene.run("start", "api", "--prompt", "go", "--", ...CLIS.claude);
  await scene.run("wait", "api", "--until", "finished");
  await scene.run("stop", "api");
  const [projects, { session_id }] = [join(HOME, ".claude/projects"), await scene.status("api")];
  const transcript = join(projects, readdirSync(projects)[0], `${session_id}.jsonl`);
  const prompt = (number) => ({
    type: "user",
    message: { content: `prompt ${number}` },
    padding: "x".repeat(9000),
  });
  appendFileSync(transcript, `${numbered(150, (number) => JSON.stringify(prompt(number)))}\n`);
  const page = await scene.open("api", PHONE);
  const prompts = region(page, "Conversation").locator(".prompt p");
  await shows(prompts, "prompt 150");
  while ((await prompts.first().textContent()) !== "go") {
    const count = await prompts.count();
    assert.ok(count < 151);
    await press(page, "Show earlier");
    await prompts.nth(count).waitFor();
  }
  assert.equal(
    (await prompts.allTextContents()).join("\n"),
    `go\n${numbered(150, (number) => `prompt ${number}`)}`,
  );
});

behindProxy("two daemons under two paths keep their sign-ins, and need no last slash", async (one) => {
  const two = new Scene();
  try {
    await two.serve(config("two"));
    await Promise.all([one.sleeper("first"), two.sleeper("second")]);
    const page = await one.open();
    await page.goto(two.url);
    await heading(page, "Report").waitFor();
    for (const [path, name] of [
      ["one", "first"],
      ["two", "second"],
    ]) {
      await page.goto(`https://localhost:8443/${path}#/agents/${name}`);
      await shows(page.locator(".agent-status"), "working");
    }
  } finally {
    await two.end();
  }
});
