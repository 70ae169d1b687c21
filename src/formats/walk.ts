// The files under a folder that a search would look at, by the rules of git and ripgrep.
import { dirname, join, relative, resolve, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { messageOf, systemError } from "../errors.ts";
import { statIfPresent } from "./files.ts";
import { readTextFile } from "./text_file.ts";

const IGNORE_FILES = [".git/info/exclude", ".gitignore", ".ignore"];

export interface WalkOptions {
  /** Also takes hidden files, node_modules and what ignore files name. Never .git itself. */
  readonly all?: boolean;
  /** Hears why a file or folder could not be read. */
  readonly onSkipped: (why: string) => void;
}

/** The patterns of one folder's ignore files. */
interface Rules {
  readonly folder: string;
  readonly patterns: Ignore;
}

const noPatterns = (): Ignore => ignore({ ignorecase: false, allowRelativePaths: true });
const nameFrom = (folder: string, path: string): string =>
  relative(folder, resolve(path)).replaceAll(sep, "/");

/** A rule that names a folder would also take all that is in it, though the folder has been let in. */
function admit(path: string, { folder, patterns }: Rules): Rules {
  const parts = nameFrom(folder, path).split("/");
  if (!patterns.ignores(`${parts.join("/")}/`)) return { folder, patterns };
  const literal = parts.map((part) => part.replace(/[\\*?[\] ]/g, "\\$&"));
  const exceptions = literal.map((_, i) => `!/${literal.slice(0, i + 1).join("/")}/`);
  return { folder, patterns: noPatterns().add(patterns).add(exceptions) };
}

function rulesIn(folder: string, { onSkipped }: WalkOptions): Rules[] {
  return IGNORE_FILES.map((name) => join(folder, name)).flatMap((path) => {
    try {
      if (!statIfPresent(dirname(path))?.isDirectory || !statIfPresent(path)?.isFile) return [];
      return [{ folder, patterns: noPatterns().add(readTextFile(path)) }];
    } catch (error) {
      onSkipped(messageOf(error));
      return [];
    }
  });
}

/** The folders above this one, outermost first, as far as the repository that it is in. */
function foldersAbove(folder: string): string[] {
  const above: string[] = [];
  for (let at = folder; !statIfPresent(join(at, ".git")); above.unshift(at = dirname(at))) {
    if (at === dirname(at)) return [];
  }
  return above;
}

/** The innermost rule that speaks of a path decides. */
function isIgnored(rules: readonly Rules[], path: string, isFolder: boolean): boolean {
  for (const { folder, patterns } of rules.toReversed()) {
    const name = nameFrom(folder, path);
    const { ignored, unignored } = patterns.test(isFolder ? `${name}/` : name);
    if (ignored || unignored) return ignored;
  }
  return false;
}

function* walk(folder: string, outer: readonly Rules[], options: WalkOptions): Generator<string> {
  let entries: Deno.DirEntry[];
  try {
    entries = [...Deno.readDirSync(folder)].sort((a, b) => a.name < b.name ? -1 : 1);
  } catch (error) {
    return options.onSkipped(systemError(`read "${folder}"`, error).message);
  }
  const isRepository = entries.some(({ name }) => name === ".git");
  const inherited = isRepository ? [] : outer.map((rules) => admit(folder, rules));
  const rules = options.all ? [] : [...inherited, ...rulesIn(resolve(folder), options)];
  for (const { name, isFile, isDirectory } of entries) {
    const path = join(folder, name);
    const isTucked = options.all
      ? name === ".git"
      : name.startsWith(".") || name === "node_modules";
    if (isTucked || isIgnored(rules, path, isDirectory)) continue;
    if (name.includes("\ufffd") && !statIfPresent(path)) {
      options.onSkipped(`Cannot read "${path}": its name is not UTF-8`);
    } else if (isDirectory) yield* walk(path, rules, options);
    else if (isFile) yield path;
  }
}

/** Each file once, in order. A path that is named is taken whatever the rules; links in a folder never. */
export function filesUnder(paths: readonly string[], options: WalkOptions): string[] {
  const files = paths.flatMap((path) => {
    const found = statIfPresent(path);
    if (!found) throw systemError(`search "${path}"`, new Deno.errors.NotFound());
    if (!found.isDirectory) return [path];
    const outer = foldersAbove(resolve(path)).flatMap((folder) => rulesIn(folder, options));
    return [...walk(path, outer, options)];
  });
  return [...Map.groupBy(files, (path) => resolve(path)).values()].map(([first]) => first);
}
