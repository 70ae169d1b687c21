import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { passagesOf } from "../../src/text/passages.ts";

const letters = (text) => [...text.replace(/\s/g, "")].length;

Deno.test("a passage is a paragraph, and a long one is cut at lines, sentences or words", () => {
  const text = "One\r\ntwo\r\n\r\n  Three\nfour five\n\nAb cd. Ef gh ij";
  assertEquals([...passagesOf(text, letters, 8)], [
    { line: 1, text: "One\ntwo" },
    { line: 4, text: "Three" },
    { line: 5, text: "four five" },
    { line: 7, text: "Ab cd." },
    { line: 7, text: "Ef gh ij" },
  ]);
});

Deno.test("passages fit, lose nothing but white space, and start on the line that they name", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."ab🦙. \n\t。"), maxLength: 200, size: "max" });
  const property = fc.property(text, fc.integer({ min: 1, max: 30 }), (text, most) => {
    const passages = [...passagesOf(text, letters, most)];
    assertEquals(
      passages.map(({ text }) => text).join("").replace(/\s/g, ""),
      text.replace(/\s/g, ""),
    );
    for (const { line, text: own } of passages) {
      assert(own.isWellFormed() && letters(own) >= 1 && letters(own) <= most, own);
      assert(text.split("\n")[line - 1].includes(own.split("\n")[0]));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

Deno.test("a passage's characters are bounded too, and no text is counted again and again", () => {
  let counted = 0;
  const oneToken = (text) => (counted += text.length, 1);
  const passages = [
    ...passagesOf(`${"a".repeat(1e5)}\n${"b".repeat(600)}\n`.repeat(2), oneToken, 96),
  ];
  assert(passages.every(({ text }) => text.length <= 1000));
  assertEquals(counted, 2 * (1e5 + 600));
});
