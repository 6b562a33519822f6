import { afterAll, beforeAll, expect, test } from "vitest";
import { array, type LanguageModel, languageModel } from "../../index.js";
import { TextStream } from "../../runtime/language/text-stream.js";
import { expectRefusal } from "../formats/support.js";
import { collect, expected, modelFolder, SMALL, tokensFrom } from "./support.js";

let model: LanguageModel;
beforeAll(async () => {
  model = await languageModel(modelFolder("llama"), SMALL);
});
afterAll(() => model.close());

const { prompt } = expected;
const greedy = expected.models.llama.tokens;

test("a prompt of any length gives the same tokens, whatever the cache held", async () => {
  for (const known of [0, 1, 2, 3]) {
    const longer = [...prompt, ...greedy.slice(0, known)];
    expect(await tokensFrom(model, longer, { tokens: 3 })).toEqual(greedy.slice(known, known + 3));
  }
});

test("it ends after a stop token, or when the context is full", async () => {
  expect(await tokensFrom(model, prompt, { stopTokens: [greedy[2]] })).toEqual(greedy.slice(0, 3));
  expect(await tokensFrom(model, prompt)).toHaveLength(24 - prompt.length);
});

test("text and chats become the tokens that transformers gives", async () => {
  expect(model.tokenizer.encode("café au lait")).toEqual(expected.text);
  expect(model.tokenizer.encodeChat([{ role: "user", content: " café " }])).toEqual(expected.chat);
  const made = await collect(model.generate("café au lait", { tokens: 4 }));
  expect(made.map(({ text }) => text).join("")).toBe(model.tokenizer.decode(made.map(({ token }) => token)));
});

test("half a character waits for its rest", () => {
  const [start, c, a, f, ...accent] = model.tokenizer.encode("café");
  const stream = new TextStream(model.tokenizer, [start, c, a]);
  expect([f, ...accent].map((token) => stream.push(token, false))).toEqual(["f", "", "é"]);
});

test.each([
  { temperature: 2, topK: 4, topP: 1 },
  { temperature: 1.5, topK: 67, topP: 0.5 },
  { temperature: 3, topK: 6, topP: 0.7 },
])("sampling with %o draws the right tokens, as often as it should", async ({ temperature, topK, topP }) => {
  await tokensFrom(model, prompt, { tokens: 8 });
  const sorted = expected.models.llama.logits
    .map((logit, token) => ({ token, weight: Math.exp(logit / temperature) }))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, topK);
  const mass = (list) => list.reduce((total, { weight }) => total + weight, 0);
  const kept = sorted.filter((_, i) => mass(sorted.slice(0, i)) < topP * mass(sorted));
  const settings = {
    temperature: array([temperature], []),
    topK: array([topK], [], "i32"),
    topP: array([topP], []),
  };
  const [draws, counts] = [400, new Map()];
  for (let i = 0; i < draws; i++) {
    const token = (await model.engine.run(settings, { entry: "sample" })).next.item();
    counts.set(token, (counts.get(token) ?? 0) + 1);
  }
  expect(new Set(counts.keys())).toEqual(new Set(kept.map(({ token }) => token)));
  for (const { token, weight } of kept)
    expect(Math.abs(counts.get(token) / draws - weight / mass(kept))).toBeLessThan(0.08);
});

test("a temperature of 0, a top-k of 1 and a tiny top-p are greedy", async () => {
  for (const options of [{ temperature: 0 }, { topK: 1 }, { topP: 1e-6 }])
    expect(await tokensFrom(model, prompt, { tokens: 4, ...options })).toEqual(greedy.slice(0, 4));
});

test("reading a prompt in blocks is predicted to be quicker than decoding it", () => {
  const { tokensPerSecond, firstTokenSeconds } = model.estimate(prompt);
  expect(firstTokenSeconds * tokensPerSecond).toBeGreaterThan(1);
  expect(firstTokenSeconds * tokensPerSecond).toBeLessThan(prompt.length);
});

test("what cannot be generated is refused", async () => {
  await expectRefusal(tokensFrom(model, prompt, { tokens: 13 }), /need a context of 25, but it is 24/);
  await expectRefusal(tokensFrom(model, [67]), /token 67.*0 to 66/);
  await expectRefusal(tokensFrom(model, []), /empty/);
  await expectRefusal(tokensFrom(model, prompt, { topP: 2 }), /"topP" must be/);
  await expectRefusal(tokensFrom(model, prompt, { signal: AbortSignal.abort() }), /cancelled/, "cancelled");
  const earlier = model.generate(prompt);
  await earlier.next();
  await model.generate([1]).next();
  await expectRefusal(earlier.next(), /a later call/);
});
