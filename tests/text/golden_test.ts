// llama.cpp's tokenizer cases, from the folder that TROODON_TOKENIZER_CASES names.
import { assert, assertEquals } from "@std/assert";
import { readGguf } from "../../src/formats/gguf.ts";
import { encodeChat, parseChatTemplate } from "../../src/text/chat.ts";
import { loadTokenizer } from "../../src/text/load.ts";
import { decode, TextStream } from "../../src/text/stream.ts";
import { testUnless, unset } from "../support/extras.ts";
import { assertFails, parseIds } from "./support.ts";

const missing = unset("TROODON_TOKENIZER_CASES");
const pathOf = (name: string) =>
  `${Deno.env.get("TROODON_TOKENIZER_CASES")}/ggml-vocab-${name}.gguf`;
const load = (name: string) => loadTokenizer(readGguf(pathOf(name)))!;

for (const name of ["gpt-2", "llama-spm", "starcoder"]) {
  testUnless(missing, `the ${name} vocabulary encodes and decodes all its cases`, () => {
    const tokenizer = load(name);
    const texts = Deno.readTextFileSync(`${pathOf(name)}.inp`).split("\n__ggml_vocab_test__\n");
    const lines = Deno.readTextFileSync(`${pathOf(name)}.out`).split("\n");
    assert(texts.length > 40);
    for (const [i, text] of texts.slice(0, -1).entries()) {
      assertEquals(tokenizer.encode(text, { addSpecial: false }), parseIds(lines[i]), text);
      assertEquals(decode(tokenizer, parseIds(lines[i])), text);
    }
  });
}

testUnless(missing, "Llama's four byte tokens of an emoji stream as one character", () => {
  const stream = new TextStream(load("llama-spm"));
  assertEquals([243, 162, 169, 156].map((id) => stream.push(id)), ["", "", "", "🦙"]);
});

testUnless(missing, "a message with </s> stays text in Llama's vocabulary", async () => {
  const tokenizer = load("llama-spm");
  const template = await parseChatTemplate("{{ messages[0].content }}{{ eos_token }}");
  const ids = encodeChat(template, tokenizer, [{ role: "user", content: "a</s>b" }]);
  assertEquals(ids, [...tokenizer.encode("a</s>b"), 2]);
  assertEquals(decode(tokenizer, ids), "a</s>b");
});

testUnless(missing, "a WordPiece vocabulary is refused by name", async () => {
  await assertFails(() => load("bert-bge"), "unsupported", /WordPiece/);
});
