import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { heading, inScene, PHONE, press, region, row, shows } from "./scene.mjs";

inScene("a prompt is typed at the agent, and the box is emptied", async (scene) => {
  await scene.standIn("api", "say Ready", "idle");
  const page = await scene.open("api");
  await shows(region(page, "Screen"), "Done.");
  await page.getByLabel("Prompt", { exact: true }).fill("say Hello from the page");
  await press(page, "Send");
  await shows(region(page, "Screen"), "● Hello from the page");
  await page.waitForFunction(() => document.querySelector(".composer textarea").value === "");
});

inScene("a prompt that is unsafe to type shows the refusal, and is not lost", async (scene) => {
  await scene.standIn("api", "ask Delete everything?", "needs_you");
  await scene.sleeper("other");
  const page = await scene.open("api");
  await page.getByLabel("Prompt", { exact: true }).fill("a long thought");
  await press(page, "Send");
  await shows(page.getByRole("alert"), "cannot type at `api`");
  assert.equal((await scene.status("api")).phase, "needs_you");
  for (const name of ["other", "api"]) {
    await row(page, name).click();
    await heading(page, name).waitFor();
  }
  await page.reload();
  assert.equal(await page.getByLabel("Prompt", { exact: true }).inputValue(), "a long thought");
});

inScene("an option's button answers that question and not the next", async (scene) => {
  await scene.standIn("api", "ask Run the migration?; think 1s; ask Drop the table?", "needs_you");
  const page = await scene.open("api");
  await shows(region(page, "Question"), "Run the migration?");
  await press(region(page, "Question"), "Yes");
  await shows(region(page, "Screen"), "Approved");
  await shows(region(page, "Question"), "Drop the table?");
  assert.equal((await scene.status("api")).phase, "needs_you");
});

inScene("a request that is not known is approved only after saying so", async (scene) => {
  const standIn = [process.env.SHEEPDOG, "stand-in", "claude", "--without", "PermissionRequest"];
  const prompt = "ask Do you want to proceed?";
  await scene.run("start", "api", "--kind", "claude", "--prompt", prompt, "--", ...standIn);
  await scene.wait("api", "needs_you");
  const page = await scene.open("api");
  await shows(row(page, "api"), "(incomplete)");
  await shows(region(page, "Question"), "Not all that this would approve can be shown.");
  await press(region(page, "Question"), "Yes");
  await page.getByText("approve it unseen with").waitFor();
  await page.getByLabel("Let me approve it unseen").check();
  await press(region(page, "Question"), "Yes");
  await shows(region(page, "Screen"), "Approved");
});

inScene("pause and unpause reach the daemon", async (scene) => {
  await scene.sleeper("api");
  const page = await scene.open("api");
  await press(page, "Pause recovery");
  await shows(row(page, "api"), "paused");
  assert.equal((await scene.status("api")).paused, true);
  await press(page, "Resume recovery");
  await row(page, "api").getByText("paused").waitFor({ state: "detached" });
  assert.equal((await scene.status("api")).paused, false);
});

inScene("restart and stop happen only once they are confirmed", async (scene) => {
  await scene.sleeper("api");
  const page = await scene.open("api");
  for (const verb of ["Restart", "Stop"]) {
    await press(page, verb);
    await page.keyboard.press("Enter");
    await page.locator("dialog").waitFor({ state: "detached" });
  }
  await press(page, "Restart");
  await press(page.getByRole("dialog"), "Restart");
  await shows(region(page, "Events"), "run exited");
  await page.getByText("Restarting…").waitFor({ state: "detached" });
  await press(page, "Stop");
  await press(page.getByRole("dialog"), "Stop");
  await shows(row(page, "api"), "stopped");
  assert.equal((await scene.run("events", "--json")).match(/"run\.started"/g).length, 2);

  await page.getByText("Stopping…").waitFor({ state: "detached" });
  await press(page, "Start");
  await press(page.getByRole("dialog"), "Start");
  await shows(row(page, "api"), "working");
});

inScene("the keyboard alone filters, opens an agent, sends a prompt and goes back", async (scene) => {
  await Promise.all([
    scene.sleeper("docs"),
    scene.sleeper("web-a"),
    scene.standIn("web-b", "say Ready", "idle"),
  ]);
  const page = await scene.open();
  const keys = async (...all) => {
    for (const key of all) await page.keyboard.press(key);
  };
  await keys("/", "w", "e", "b", "ArrowDown", "j", "Enter");
  await heading(page, "web-b").waitFor();
  await shows(region(page, "Screen"), "Done.");
  await keys("p");
  await page.keyboard.type("say typed/jk");
  await keys("Enter");
  await shows(region(page, "Screen"), "● typed/jk");
  await keys("Escape", "Escape");
  await heading(page, "Report").waitFor();
  await keys("k", "Enter");
  await heading(page, "web-a").waitFor();
  await keys("Tab", "Enter");
  await shows(row(page, "web-a"), "paused");
});

inScene("a stop during a restart is carried out", async (scene) => {
  await scene.run(
    "start",
    "api",
    "--",
    "sh",
    "-c",
    "trap 'until test -e go; do sleep 0.1; done; exit' TERM; sleep 600 & wait",
  );
  const page = await scene.open("api");
  for (const verb of ["Restart", "Stop"]) {
    await press(page, verb);
    await press(page.getByRole("dialog"), verb);
  }
  await page.getByText("Stopping…").waitFor();
  writeFileSync(join(scene.root, "go"), "");
  await shows(row(page, "api"), "stopped");
});

inScene("start says that it would resume the stopped work, and takes a prompt instead", async (scene) => {
  await scene.standIn("api", "think", "thinking");
  await scene.run("stop", "api");
  const page = await scene.open("api");
  await press(page, "Start");
  await shows(page.getByRole("dialog"), "goes on with the work that was stopped");
  await page.getByLabel("Prompt to start with").fill("say Something else");
  await press(page.getByRole("dialog"), "Start");
  await shows(region(page, "Screen"), "● Something else");
});

inScene("tasks are added and cancelled, and the report tells how each went", async (scene) => {
  await scene.standIn("api", "think until go", "thinking", "done_rounds=1");
  const page = await scene.open("api");
  for (const [prompt, check] of [
    ["say Mended", "echo a post is loose; false"],
    ["say Never", ""],
  ]) {
    await press(page, "Add a task");
    await page.getByLabel("Task", { exact: true }).fill(prompt);
    await page.getByLabel("Check").fill(check);
    await press(page, "Add to the queue");
    await shows(region(page, "Tasks").getByRole("listitem"), prompt);
    await page.getByLabel("Check").waitFor({ state: "hidden" });
  }
  await press(region(page, "Tasks").getByRole("listitem").filter({ hasText: "say Never" }), "Cancel task");
  await shows(region(page, "Tasks"), "cancelled");
  writeFileSync(join(scene.root, "go"), "");
  await page.getByRole("link", { name: "Report" }).click();
  await shows(page.locator(".lead"), "Tasks: 1 failed, 1 ended unchecked.");
  await shows(region(page, "Tasks").getByRole("listitem").first().locator("pre"), "a post is loose");
});

inScene("a new question is brought into view", async (scene) => {
  await scene.standIn("api", "think until go; ask Go on?", "thinking");
  const page = await scene.open("api", PHONE);
  await region(page, "Details").scrollIntoViewIfNeeded();
  writeFileSync(join(scene.root, "go"), "");
  await shows(region(page, "Question"), "Go on?");
  assert.ok((await region(page, "Question").boundingBox()).y >= 0);
});
