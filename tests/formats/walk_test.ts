import { assertEquals, assertThrows } from "@std/assert";
import { TroodonError } from "../../mod.ts";
import { filesUnder } from "../../src/formats/walk.ts";
import { folderWith } from "./support.ts";

const FILES = {
  ".git/info/exclude": "*.tmp",
  ".gitignore": "\ufeff*.log\r\n/build/\r\n",
  ".hidden": "",
  "a.txt": "",
  "b.log": "",
  "build/c.txt": "",
  "docs/.gitignore": "!keep.log\ndraft*",
  "docs/build/d.txt": "",
  "docs/draft.md": "",
  "docs/e.log": "",
  "docs/f.tmp": "",
  "docs/keep.log": "",
  "node_modules/g.js": "",
};

function walked(folder, paths, options) {
  const onSkipped = (why) => assertEquals(why, undefined);
  return filesUnder(paths.map((path) => `${folder.path}/${path}`), { onSkipped, ...options })
    .map((path) => path.slice(folder.path.length + 1));
}

Deno.test("a walk follows nested ignore files, those above it too, and no links", () => {
  using folder = folderWith(FILES);
  Deno.symlinkSync(folder.path, `${folder.path}/docs/loop`);
  assertEquals(walked(folder, [""]), ["a.txt", "docs/build/d.txt", "docs/keep.log"]);
  assertEquals(walked(folder, ["docs"]), ["docs/build/d.txt", "docs/keep.log"]);
  assertEquals(walked(folder, [""], { all: true }), Object.keys(FILES).slice(1));
});

Deno.test("a path that is named is taken once whatever the rules, and must exist", () => {
  using folder = folderWith(FILES);
  assertEquals(walked(folder, ["b.log", "build", "docs/../b.log"]), ["b.log", "build/c.txt"]);
  assertThrows(() => walked(folder, ["absent"]), TroodonError, "no such file");
});

Deno.test("an inner rule can let a folder in again, and outer rules stop at another repository", () => {
  using folder = folderWith({
    ".gitignore": "b*/\n*.log",
    "a/.gitignore": "!b*/",
    "a/b [1]/kept": "",
    "a/b [1]/not.log": "",
    "inner/.git/HEAD": "",
    "inner/kept.log": "",
  });
  assertEquals(walked(folder, [""]), ["a/b [1]/kept", "inner/kept.log"]);
});
