// Usage: page.cjs JOB LINK TOOLCELL SCREENSHOTS. Does one job on the page in Chromium, while an MCP client makes calls.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { chromium } = require("playwright-core");

const [job, link, toolcell, screenshots] = process.argv.slice(2);
const HALF_A_LAPTOP = { width: 640, height: 800 };
const LAPTOP = { width: 1100, height: 720 };
const read = (path) => fs.readFileSync(path, "utf8");
const sees = (page, text) => page.getByText(text).first().waitFor();
const leadsOn = (page, action) => Promise.all([page.waitForEvent("load"), action()]);
const click = (page, control) => leadsOn(page, () => control.first().click());
const follow = (page, name) => click(page, page.getByRole("link", { name }));

/** Tabs to the control with this text, and presses Enter. */
async function press(page, text) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if (await page.evaluate((text) => document.activeElement.textContent.trim() === text, text)) {
      return leadsOn(page, () => page.keyboard.press("Enter"));
    }
  }
  assert.fail(`the keyboard does not reach ${text}`);
}

/** Checks and photographs the screen, light on a laptop and dark on half of one. */
async function look(page, name) {
  const backgrounds = [];
  for (const [colorScheme, size] of [["dark", HALF_A_LAPTOP], ["light", LAPTOP]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
    backgrounds.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    await page.screenshot({ path: `${screenshots}/${name}-${colorScheme}.png`, caret: "initial" });
  }
  assert.notEqual(backgrounds[0], backgrounds[1]);
}

/** Waits on the empty Approvals screen until calls know that somebody is there. */
async function awaitQuestions(page) {
  await sees(page, "No call is waiting");
  await page.evaluate(() => new Promise((resolve) => {
    const events = new EventSource("events");
    events.addEventListener("message", resolve);
  }));
}

const jobs = {
  async activity(page, call) {
    await sees(page, "toolcell mcp:config");
    await look(page, "empty");
    await call("read_file", { path: "t/notes.txt" });
    await call("write_file", { path: "t/notes.txt", content: "one\nthree\n" });
    await call("delete_file", { path: "t/d", recursive: true });
    fs.writeFileSync("private.txt", "");
    await call("read_file", { path: "private.txt" });
    execFileSync(toolcell, ["tool:call", "create_directory", "path=t/other"]);
    await sees(page, "created t/other/");
    assert.equal(await page.getByRole("heading", { name: "Run" }).count(), 2);
    await look(page, "activity");

    await page.getByLabel("Show").selectOption("denied");
    await click(page, page.getByRole("button", { name: "Filter" }));
    assert.equal(await page.getByRole("listitem").count(), 1);
    await follow(page, "read_file");
    await sees(page, "toolcell policy:grant files --allow-read");
    await look(page, "denial");

    await follow(page, "Activity");
    await page.getByLabel("File or folder").fill("t/notes.txt");
    await leadsOn(page, () => page.keyboard.press("Enter"));
    assert.equal(await page.getByRole("listitem").count(), 2);
    await follow(page, "write_file");
    const colour = (text) => page.getByText(text, { exact: true }).evaluate((line) => getComputedStyle(line).backgroundColor);
    assert.equal(new Set([await colour("-two"), await colour("+three"), await colour("one")]).size, 3);
    await look(page, "call");
    fs.writeFileSync("t/notes.txt", "by hand");
    await press(page, "Undo");
    await sees(page, "t/notes.txt has changed after that call");
    fs.writeFileSync("t/notes.txt", "one\nthree\n");
    await page.goBack();
    await click(page, page.getByRole("button", { name: "Undo" }));
    await sees(page, "Take this undo back");
    assert.equal(read("t/notes.txt"), "one\ntwo\n");

    await follow(page, "Back to the activity");
    await click(page, page.locator("section", { hasText: "delete_file" }).getByRole("button", { name: "Undo this run" }));
    await sees(page, "Take this undo back");
    assert.equal(read("t/d/run.sh"), "echo\n");
    assert.ok(fs.existsSync("t/other"));
  },

  async approvals(page, call) {
    await follow(page, "Approvals");
    const answered = async (tool, values, shown, answer) => {
      await awaitQuestions(page);
      const result = call(tool, values);
      for (const text of [...shown, "1 waiting"]) await sees(page, text);
      await look(page, `approval-${tool}`);
      await press(page, answer);
      return !(await result).isError;
    };
    const write = (content) => ({ path: "t/notes.txt", content });
    const shown = ["asks to modify 1 file", "-two", "+three", 'content = "one\\nthree\\n"', /write \S+notes.txt/];
    assert.ok(!(await answered("write_file", write("one\nthree\n"), shown, "Refuse")));
    assert.equal(read("t/notes.txt"), "one\ntwo\n");
    assert.ok(await answered("get_file_info", { path: "t/d" }, ["asks to run", /path = "\S*t\/d"/], "Allow"));
    assert.ok(await answered("write_file", write("one\nthree\n"), shown, "Allow this tool for the conversation"));
    assert.ok(!(await call("write_file", write("unasked"))).isError);
    assert.equal(read("t/notes.txt"), "unasked");
  },

  async tools(page) {
    await press(page, "Tools");
    await sees(page, "toolcell plugin:add");
    fs.mkdirSync("docs");
    execFileSync(toolcell, ["plugin:add", "builtin:files", "--allow-write", "docs", "--yes"]);
    // A plugin that is added under a running server loads in the background.
    for (let tries = 0; tries < 900 && !(await page.locator("details").count()); tries++) {
      await page.waitForTimeout(100);
      await page.reload();
    }
    await sees(page, "sandbox: wasm");
    const tool = page.locator("details", { has: page.getByText("move_file", { exact: true }) });
    await tool.locator("summary").press("Enter");
    assert.match(await tool.innerText(), /Arguments\s+source\s+string \(required\)[^]*overwrite\s+boolean[^]*What it can reach\s+write\s+docs/);
    await tool.scrollIntoViewIfNeeded();
    await look(page, "tools");
  },

  async hostile(page, call) {
    const markup = '"><img src=x onerror="document.title=`owned`">';
    const staysText = async () => {
      await sees(page, "<img src=x");
      assert.equal(await page.locator("img, main script").count(), 0);
      assert.doesNotMatch((await page.content()) + (await page.title()), /\u202e|^owned$/);
    };
    await follow(page, "Approvals");
    await awaitQuestions(page);
    const content = `</div><script>document.title = "owned"</script>\u202e${"w".repeat(3000)}\n`;
    const written = call("write_file", { path: `t/${markup}\u202e`, content });
    await staysText();
    await look(page, "hostile");
    await press(page, "Allow");
    await written;
    await call(markup, {});
    await call("read_file", { path: markup });
    await sees(page, "No call is waiting");
    for (const tool of ["write_file", "read_file", "<img src=x"]) {
      await follow(page, "Activity");
      await staysText();
      await follow(page, tool);
      await staysText();
    }
    await follow(page, "Tools");
    await page.getByText("write_file", { exact: true }).click();
    await staysText();
    await page.goto(new URL(`activity?path=${encodeURIComponent(markup)}`, link).href);
    assert.equal(await page.getByLabel("File or folder").inputValue(), markup);
    await staysText();
  },
};

async function main() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  // The browser can look up no name, so nothing but the page is within its reach.
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
  const client = new Client({ name: "tests", version: "1" });
  try {
    const page = await browser.newPage({ viewport: LAPTOP });
    page.setDefaultTimeout(90_000);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()));
    await page.goto(link);
    if (fs.existsSync("toolcell.toml")) {
      await client.connect(new StdioClientTransport({ command: toolcell, args: ["mcp:serve"], env: process.env }));
    }
    await jobs[job](page, (name, values) => client.callTool({ name, arguments: values }, undefined, { timeout: 180_000 }));
    assert.deepEqual(faults, []);
  } catch (error) {
    // A call that still waits fails once the client is closed, and would hide this.
    console.error(error);
    process.exitCode = 1;
  } finally {
    await client.close();
    await browser.close();
  }
}

main();
