import { assertEquals } from "@std/assert";
import { readJsonFile } from "../../src/formats/json.ts";
import { assertRefused, folderWith } from "./support.ts";

function read(content) {
  using folder = folderWith({ "config.json": content });
  return readJsonFile(`${folder.path}/config.json`);
}

function utf16(text, littleEndian) {
  const view = new DataView(new ArrayBuffer(2 * text.length));
  for (let i = 0; i < text.length; i++) view.setUint16(2 * i, text.charCodeAt(i), littleEndian);
  return new Uint8Array(view.buffer);
}

Deno.test("readJsonFile() gives undefined for a file that is absent", () => {
  using folder = folderWith({ file: "" });
  assertEquals(readJsonFile(`${folder.path}/config.json`), undefined);
  assertEquals(readJsonFile(`${folder.path}/file/config.json`), undefined);
});

Deno.test("readJsonFile() reads UTF-8 and UTF-16, with or without a byte order mark", () => {
  for (const mark of ["", "\ufeff"]) {
    const text = `${mark}{"a":\r\n"\ufeffé🦙"}`;
    for (const content of [text, utf16(text, true), utf16(text, false)]) {
      assertEquals(read(content), { a: "\ufeffé🦙" });
    }
  }
});

Deno.test("readJsonFile() reads Python's NaN and Infinity, but not inside strings", () => {
  assertEquals(
    read(String.raw`{"NaN": [NaN, Infinity, -Infinity], "b": "\" NaN \\", "c": "Infinity"}`),
    { NaN: [NaN, Infinity, -Infinity], b: '" NaN \\', c: "Infinity" },
  );
});

Deno.test("readJsonFile() names the file and the fault of anything but a JSON object", async () => {
  for (
    const [content, fault] of [
      ["", "empty"],
      ['{"a": 1,', "not valid JSON"],
      ['{"a": NaN,', "not valid JSON"],
      ["[1]", "not an object"],
      ["<!DOCTYPE html>", "HTML"],
      ["version https://git-lfs.github.com/spec/v1", "Git LFS"],
      [Uint8Array.of(0x7b, 0x22, 0xe9, 0x22, 0x3a, 0x31, 0x7d), "not UTF-8"],
    ]
  ) await assertRefused(() => read(content), "invalid_file", "config.json", fault);
});
