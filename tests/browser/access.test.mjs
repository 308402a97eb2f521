import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";

import { heading, inScene, press, region, row, shows } from "./scene.mjs";

inScene("without the token, nothing about an agent is shown or served", async (scene) => {
  await scene.sleeper("private-name");
  const page = await scene.device();
  await page.goto(scene.base);
  await heading(page, "Sign in").waitFor();
  assert.doesNotMatch(await page.content(), /private-name/);
  for (const path of ["api/v1/agents", "api/v1/agents/private-name/screen", "api/v1/history", "metrics"]) {
    assert.equal(await page.evaluate(async (path) => (await fetch(path)).status, path), 401, path);
  }
  await page.getByLabel("Address or token").fill("wrong");
  await press(page, "Sign in");
  await shows(page.getByRole("alert"), "not this daemon’s");
});

inScene("the token leaves the address bar, and an alert's link then opens its agent", async (scene) => {
  await scene.sleeper("api");
  const page = await scene.open();
  assert.equal(page.url(), `${scene.base}#/`);
  await page.goBack();
  assert.ok(!page.url().includes(scene.token));

  const tab = await page.context().newPage();
  await tab.goto(`${scene.base}#/agents/api`);
  await heading(tab, "api").waitFor();
  await tab.goto(`${scene.base}#/agents/gone`);
  await shows(tab.getByRole("main"), "No agent of this name");
});

inScene("an alert's link on a new device opens its agent after signing in", async (scene) => {
  await scene.sleeper("api");
  const page = await scene.device();
  await page.goto(`${scene.base}#/agents/api`);
  await page.getByLabel("Address or token").fill(scene.url);
  await page.keyboard.press("Enter");
  await heading(page, "api").waitFor();
});

inScene("it does so too if the printed address is opened in its place", async (scene) => {
  await scene.sleeper("api");
  const page = await scene.device();
  await page.goto(`${scene.base}#/agents/api`);
  await heading(page, "Sign in").waitFor();
  await page.goto(scene.url);
  await heading(page, "api").waitFor();
});

inScene("a link with an old token signs nobody out", async (scene) => {
  await scene.sleeper("api");
  const tab = await (await scene.open()).context().newPage();
  await tab.goto(`${scene.base}#token=old`);
  await row(tab, "api").waitFor();
});

inScene("signing out, or revoking the token, clears the page", async (scene) => {
  await scene.sleeper("private-name");
  const [left, revoked] = [await scene.open(), await scene.open()];
  await press(left, "Sign out");
  await left.reload();
  rmSync(join(scene.env.SHEEPDOG_HOME, "token"));
  for (const page of [left, revoked]) {
    await heading(page, "Sign in").waitFor();
    assert.doesNotMatch(await page.content(), /private-name/);
  }
});

inScene("markup that an agent prints shows as text everywhere", async (scene) => {
  const markup = "<img src=x><marquee>hello</marquee>";
  await scene.standIn("api", `say ${markup}; ask ${markup}`, "needs_you");
  await scene.run("dump", "api");
  await scene.hook("other", "UserPromptSubmit", { prompt: markup, cwd: markup });
  await scene.hook("other", "SubagentStart", { agent_id: "one", agent_type: markup });
  const page = await scene.open("api");
  const assertInert = async () => assert.equal(await page.locator("#app :is(img, marquee)").count(), 0);

  await region(page, "Evidence").locator("summary").click();
  await press(region(page, "Evidence"), "Screen");
  await press(region(page, "Events"), "All");
  await shows(row(page, "api"), markup);
  for (const name of ["Question", "Screen", "Evidence", "Events"]) await shows(region(page, name), markup);
  await assertInert();

  await row(page, "claude-other").click();
  for (const name of ["Subagents", "Details"]) await shows(region(page, name), markup);
  await assertInert();
  await assert.rejects(
    page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<p>")),
    /TrustedHTML/,
  );
  scene.faults = scene.faults.filter((fault) => !fault.includes("TrustedHTML"));
});
