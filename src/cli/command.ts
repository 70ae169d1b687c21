import type { Arguments } from "./arguments.ts";
import type { Flags } from "./flags.ts";
import type { Interrupts } from "./interrupts.ts";

export interface Command {
  /** What follows the command's name. */
  readonly usage: string;
  readonly description: string;
  readonly examples: readonly string[];
  /** Flags by the heading that they have in the help. */
  readonly flags: Readonly<Record<string, Flags>>;
  run(args: Arguments, interrupts: Interrupts): Promise<void>;
}
