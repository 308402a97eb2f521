// The page of `web --fleet`. It needs nats-server and a build with the feature `fleet`, so `.ci/fleet` runs it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { heading, inScene, names, region, row, Scene, shows } from "./scene.mjs";

/** Resolves to the address that it chose. */
async function listening(server) {
  for await (const line of createInterface(server.stderr)) {
    const address = /client connections on (\S+)/.exec(line)?.[1];
    if (address) return address;
  }
  throw new Error("nats-server did not start");
}

function configure(scene, address, more = "") {
  mkdirSync(scene.env.SHEEPDOG_HOME, { mode: 0o700, recursive: true });
  writeFileSync(join(scene.env.SHEEPDOG_HOME, "config.toml"), `[fleet]\nservers = "${address}"\n${more}`);
}

inScene(
  "every host's agents are shown as text with no control, and a silent host is named",
  async (scene) => {
    const server = spawn("nats-server", [
      "-js",
      "-a",
      "127.0.0.1",
      "-p",
      "-1",
      "-sd",
      join(scene.root, "nats"),
    ]);
    const [east, west, ended] = [new Scene(), new Scene(), once(server, "exit")];
    try {
      const address = await listening(server);
      configure(scene, address);
      configure(east, address, 'host = "east"\nunreachable_after = "6s"');
      configure(west, address, 'host = "west"\nshare_text = true');
      await east.sleeper("api");
      await west.standIn("api", "ask Show <img src=x>?", "needs_you");
      scene.url = (await scene.run("web", "--fleet")).trim();

      const page = await scene.open("west/api");
      await shows(page.locator("main .detail"), "Show <img src=x>?");
      await shows(region(page, "Events"), /needs you(approve )?Show/);
      assert.equal(await page.locator("main img, main textarea, main .title button").count(), 0);
      await shows(row(page, "east/api"), "working");
      assert.deepEqual(await names(page), ["west/api", "east/api"]);

      await east.run("daemon", "stop");
      await shows(page.getByRole("alert"), "east is unreachable: it was last heard");
      await shows(row(page, "east/api"), "last heard as working");
      await page.getByRole("link", { name: "Overview" }).click();
      await heading(page, "Fleet").waitFor();
      await shows(region(page, "Hosts").getByRole("row"), "eastunreachable");

      await page.getByRole("link", { name: "This machine" }).click();
      await heading(page, "Report").waitFor();
      await page.getByRole("link", { name: "Fleet" }).click();
      await heading(page, "Fleet").waitFor();

      server.kill();
      await shows(page.getByRole("alert"), "cannot reach NATS");
    } finally {
      server.kill();
      await Promise.all([ended, east.end(), west.end()]);
    }
  },
);
