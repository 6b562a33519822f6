// npm runs this after `npm ci`, before `npm pack`, and when it installs from git. It is plain
// JavaScript so that it can say what is wrong when the build's tools are missing.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

if (existsSync("node_modules/tsx")) {
  // What the build prints must not get into the file name that `npm pack` prints.
  const { status } = spawnSync(process.execPath, ["--import", "tsx", "scripts/build.ts"], {
    stdio: [0, 2, 2],
  });
  process.exitCode = status ?? 1;
} else {
  console.error(`tilewright cannot be built without its development dependencies.
In a checkout, run: npm ci
npm leaves them out of a global install from git. For that, run: npm install --global "$(npm pack --silent GIT_URL)"`);
  process.exitCode = 1;
}
