import { systemError, TroodonError } from "../errors.ts";
import { OpenFile, replaceFile, statIfPresent } from "../formats/files.ts";
import { isNpy, npyBytes } from "../formats/npy.ts";
import type { Arguments } from "./arguments.ts";
import { note } from "./terminal.ts";

/** The path of --output. Only an earlier result is replaced, so that a slip destroys no text. */
export function npyOutput(args: Arguments): string | undefined {
  const path = args.text("output");
  const found = path === undefined ? undefined : statIfPresent(path);
  if (!found) return path;
  using file = found.isFile ? OpenFile.open(path!) : undefined;
  if (file && (file.size === 0 || isNpy(file))) return path;
  const why = "it exists and is not a .npy file; choose another name, or remove it";
  throw new TroodonError("invalid_argument", `Cannot write "${path}": ${why}`);
}

export async function writeNpy(
  path: string,
  values: Float32Array,
  shape: readonly number[],
): Promise<void> {
  try {
    await replaceFile(path, (temporary) => Deno.writeFile(temporary, npyBytes(values, shape)));
  } catch (error) {
    throw systemError(`write "${path}"`, error);
  }
  note(`Wrote ${shape.join(" × ")} values to ${path}`);
}
