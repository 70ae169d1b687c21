import { fileURLToPath } from "node:url";

const inRepository = (path: string): string => fileURLToPath(import.meta.resolve(`../${path}`));

/** The command line that `deno task install` would give. */
export const TROODON: readonly string[] = [
  ...[Deno.execPath(), "run", "-A", "--config"],
  ...["deno.json", "src/cli/main.ts"].map(inRepository),
];

/** Runs a program that must succeed. */
export async function run([program, ...args]: string[]): Promise<{ out: string; err: string }> {
  const { success, stdout, stderr } = await new Deno.Command(program, { args, stdin: "null" })
    .output();
  const [out, err] = [stdout, stderr].map((bytes) => new TextDecoder().decode(bytes));
  if (!success) throw new Error(`${program} ${args.join(" ")} failed:\n${err}`);
  return { out, err };
}
