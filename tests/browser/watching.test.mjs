import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { heading, inScene, names, PHONE, press, region, row, shows } from "./scene.mjs";

inScene("agents appear, move to the top when they need a person, and go, without a reload", async (scene) => {
  const page = await scene.open();
  await shows(page.locator(".fleet"), "No agents yet");
  await scene.sleeper("a");
  await scene.standIn("z", "think until go; ask Go on?", "thinking");
  await shows(row(page, "z"), "thinking");
  assert.deepEqual(await names(page), ["a", "z"]);

  await row(page, "z").focus();
  writeFileSync(join(scene.root, "go"), "");
  await shows(row(page, "z"), "needs you");
  assert.deepEqual(await names(page), ["z", "a"]);
  assert.equal(await page.title(), "(1) sheepdog");
  assert.equal(await page.locator(":focus").getAttribute("data-name"), "z");
  await press(page, "1 Needs you");
  assert.deepEqual(await names(page), ["z"]);
  await press(page, "1 Needs you");
  for (const words of ["needs_you", "Needs you", ""]) {
    await page.getByLabel("Filter").fill(words);
    assert.deepEqual(await names(page), words ? ["z"] : ["z", "a"]);
  }

  await scene.run("stop", "a");
  await scene.run("rm", "a");
  await row(page, "a").waitFor({ state: "detached" });
});

inScene("a freeze shows on the timeline, with its remedy and the stacks", async (scene) => {
  const probing = ["probe_interval=1s", "probe_timeout=2s", "stop_timeout=1s"];
  await scene.standIn("api", "think until go; deadlock", "thinking", ...probing);
  const page = await scene.open("api");
  writeFileSync(join(scene.root, "go"), "");
  await page.locator('.pins [title*="frozen"]').first().waitFor();
  await page.locator('.pins [data-type="remedy"]').first().waitFor();
  await page.locator('.bands [data-phase="thinking"]').first().waitFor();
  const folder = region(page, "Evidence").locator("details", { hasText: "deadlock" }).last();
  await folder.locator("summary").click();
  await press(folder, "Stacks");
  await shows(folder.locator("pre"), "Terminal::deadlock");
  await page.locator('.bands [data-phase="thinking"]').first().click();
  await shows(region(page, "Timeline").locator(".caption"), "thinking");

  await scene.wait("api", "idle");
  await page.goto(`${scene.base}#/`);
  await page.reload();
  await shows(region(page, "Troubles"), /recovered.*api.*frozen/s);
  await shows(row(page, "api"), "recovered");
});

inScene("the overview shows who holds a slot", async (scene) => {
  await scene.run("start", "api", "--", process.env.SHEEPDOG, "slot", "run", "builds", "--", "sleep", "600");
  const page = await scene.open();
  await page.getByRole("link", { name: "Overview" }).click();
  await shows(region(page, "Slots").getByRole("row"), /builds1 of 1.*sleep 600/);
  await shows(region(page, "Orphans"), "Orphans");
});

inScene("the page says that it has lost the daemon, and recovers when there is one again", async (scene) => {
  await scene.standIn("api", "say Ready", "idle");
  const page = await scene.open("api");
  await scene.run("daemon", "stop");
  await shows(page.getByRole("alert"), "The daemon does not answer");
  await press(page, "Pause recovery");
  await shows(page.getByRole("alert"), "may or may not have been done");

  await scene.run("send", "api", "say Back again", "--wait", "60s");
  await shows(page.getByRole("status"), "Live");
  await page.locator("#lost").waitFor({ state: "hidden" });
  await shows(region(page, "Screen"), "● Back again");
});

inScene("a page whose connection hangs stops saying that it is live", async (scene) => {
  const page = await scene.open();
  await page.route("**/api/v1/agents?*", () => {});
  await shows(page.getByRole("status"), "Connecting");
  await shows(page.getByRole("alert"), "This is how things stood");
});

inScene("a list that cannot be loaded says so, and is not shown as empty", async (scene) => {
  const page = await scene.open();
  await page.route("**/api/v1/history?*", (route) => route.abort());
  await page.getByRole("link", { name: "Overview" }).click();
  await shows(region(page, "Events"), "This could not be loaded");
  assert.equal(await region(page, "Events").locator("[data-empty]").count(), 0);
});

inScene("an unnamed run is listed if it has failed, and any opens by its link", async (scene) => {
  await scene.run("run", "--", "sh", "-c", "exec </dev/null; exit 4").catch(() => {});
  await scene.run("run", "--", "true");
  const all = JSON.parse(await scene.run("ls", "--all", "--json"));
  const [failed, done] = ["failed", "done"].map((phase) => all.find((it) => it.phase === phase).name);
  const page = await scene.open(failed);
  assert.deepEqual(await names(page), [failed]);
  await page.goto(`${scene.base}#/agents/${done}`);
  await shows(page.locator(".agent-status"), "done");
});

inScene("times gain a date after midnight", async (scene) => {
  await scene.sleeper("api");
  const page = await scene.open("api");
  const time = region(page, "Events").locator("time").first();
  await shows(time, /^[\d:]+$/);
  await page.clock.setSystemTime(Date.now() + 86_400_000);
  await shows(time, /[A-Z][a-z]{2} \d/);
});

inScene("nothing scrolls sideways on a phone, however long the words", async (scene) => {
  const [name, long] = ["n".repeat(64), "w".repeat(110)];
  await scene.standIn(name, `say ${long}; ask ${long}`, "needs_you");
  await scene.run("pause", name);
  await scene.run("dump", name);
  await scene.run("start", "s", "--", process.env.SHEEPDOG, "slot", "run", name, "--", "sleep", "600");
  const page = await scene.open(null, PHONE);
  const assertFits = async () => {
    const tooWide = await page.evaluate(() =>
      [...document.querySelectorAll("html, header, .fleet, .counts, .rows, main, .card")]
        .filter((it) => it.scrollWidth > Math.min(it.clientWidth, 360))
        .map((it) => `${it.localName}.${it.className}`),
    );
    assert.deepEqual(tooWide, []);
  };
  await shows(region(page, "Waiting for you"), name);
  await assertFits();
  await page.getByRole("link", { name: "Agents" }).tap();
  await assertFits();
  await row(page, name).tap();
  await region(page, "Evidence").locator("summary").tap();
  await shows(region(page, "Screen"), long);
  await shows(region(page, "Evidence").locator("pre"), /\w/);
  await assertFits();
  await page.getByRole("link", { name: "Overview" }).tap();
  await shows(region(page, "Slots"), name);
  await shows(region(page, "Events"), name);
  await assertFits();
});

inScene("the colours follow the device's scheme", async (scene) => {
  const page = await scene.open();
  const brightness = async (colorScheme) => {
    await page.emulateMedia({ colorScheme });
    return Number(
      (await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).match(/\d+/)[0],
    );
  };
  assert.ok((await brightness("light")) > 200);
  assert.ok((await brightness("dark")) < 50);
});

inScene("among 1,000 agents, a change redraws only its own row", async (scene) => {
  const sessions = Array.from({ length: 1000 }, (_, number) => String(number));
  const post = async () => {
    while (sessions.length > 0) await scene.hook(sessions.pop(), "UserPromptSubmit", { prompt: "Work" });
  };
  await Promise.all(Array.from({ length: 16 }, post));
  const page = await scene.open();
  await page.getByRole("button", { name: "1000 Working" }).waitFor();
  await page.evaluate(() => {
    window.redrawn = new Set();
    const note = ({ target, addedNodes }) => {
      for (const node of [target, ...addedNodes])
        if (node.matches?.(".row")) window.redrawn.add(node.dataset.name);
    };
    const observer = new MutationObserver((changes) => changes.forEach(note));
    observer.observe(document.querySelector(".rows"), { subtree: true, childList: true, attributes: true });
  });
  await scene.hook("500", "Stop");
  await shows(row(page, "claude-500"), "idle");
  assert.deepEqual(await page.evaluate(() => [...window.redrawn]), ["claude-500"]);

  await page.getByLabel("Filter").fill("claude-999");
  assert.deepEqual(await names(page), ["claude-999"]);
  await page.keyboard.press("Enter");
  await heading(page, "claude-999").waitFor();
});

inScene("promtool finds no fault in the metrics", async (scene) => {
  await scene.standIn("api", "crash; ask Go on?", "needs_you");
  const input = await scene.fetch("metrics");
  assert.match(input, /^sheepdog_agents\{kind="claude",phase="needs_you"\} 1$/m);
  execFileSync("promtool", ["check", "metrics"], { input });
});
