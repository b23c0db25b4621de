import { createReadStream } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { FileAccessError } from "./errors.js";
import type { FileQuery } from "./gen/meshplan/v1/input_pb.js";

/** Reads one byte over the server's limit, so that it can refuse a file that we never read whole. */
export function readFile(name: string): Promise<Buffer> {
  return buffer(createReadStream(name, { end: 4 * 2 ** 20 }));
}

/**
 * A job's working directory, which keeps a server from asking for just any file. Its methods take
 * paths that are relative to it, absolute, or start with `~/`.
 */
export class Folder {
  readonly root: string;
  readonly #allowed: Promise<string[]>;

  constructor(root: string, mayRead: string[]) {
    this.root = path.resolve(root);
    this.#allowed = Promise.all([root, ...mayRead].map((one) => withoutLinks(path.resolve(one))));
  }

  async read(name: string): Promise<Buffer | undefined> {
    const full = await this.#resolve(name);
    return (await statIfThere(full))?.isFile() ? readFile(full) : undefined;
  }

  /** The paths that may answer the queries. The server does the exact matching. */
  async *candidates(queries: FileQuery[]): AsyncGenerator<string> {
    for (const query of queries) {
      const whole = path.posix.join(query.path, query.pattern);
      const wild = whole.search(/[*?[{\\]/);
      if (!query.pattern || wild < 0) {
        yield whole;
        continue;
      }
      const top = whole.slice(0, whole.lastIndexOf("/", wild) + 1);
      const glob = whole.slice(top.length);
      const matcher = globToRegExp(glob);
      const depth = glob.includes("**") ? Infinity : glob.split("/").length;
      for await (const found of walk(await this.#resolve(top), "", depth)) {
        if (matcher.test(found)) yield top + found;
      }
    }
  }

  /**
   * Refuses a path that leads outside, or into a `.git`, which can hold a token. Passing over it
   * would make `fileexists()` lie.
   */
  async #resolve(name: string): Promise<string> {
    const atHome = name === "~" || name.startsWith("~/");
    const full = await withoutLinks(
      atHome ? path.join(homedir(), name.slice(1)) : path.resolve(this.root, name),
    );
    for (const allowed of await this.#allowed) {
      const inside = path.relative(allowed, full);
      const parts = inside.toLowerCase().split(path.sep);
      if (parts[0] !== ".." && !parts.includes(".git") && !path.isAbsolute(inside)) return full;
    }
    throw new FileAccessError(name);
  }
}

function statIfThere(full: string) {
  return stat(full).catch(() => undefined);
}

/** Follows the symbolic links in as much of a path as exists. */
async function withoutLinks(full: string): Promise<string> {
  try {
    return await realpath(full);
  } catch {
    const parent = path.dirname(full);
    return parent === full ? full : path.join(await withoutLinks(parent), path.basename(full));
  }
}

/** Lists files. With no limit on depth, links to folders are not followed. */
async function* walk(top: string, below: string, depth: number): AsyncGenerator<string> {
  const entries = await readdir(path.join(top, below), { withFileTypes: true }).catch(() => []);
  for (const entry of entries) {
    if (entry.name === ".git") continue;
    const name = path.posix.join(below, entry.name);
    if (!(await statIfThere(path.join(top, name)))?.isDirectory()) {
      yield name;
    } else if (depth === Infinity ? entry.isDirectory() : depth > 1) {
      yield* walk(top, name, depth - 1);
    }
  }
}

/** Matches at least what the glob does. */
function globToRegExp(glob: string): RegExp {
  let braces = 0;
  const source = glob.replace(/\\.|\*\*\/?|\[(?:\\.|[^\]\\])*\]|./gsu, (token) => {
    if (token.startsWith("**")) return ".*";
    if (token === "*") return "[^/]*";
    if (token === "?" || token.startsWith("[")) return ".";
    if (token === "," && braces > 0) return "|";
    if (token === "{" || (token === "}" && braces > 0)) {
      braces += token === "{" ? 1 : -1;
      return token === "{" ? "(?:" : ")";
    }
    return token.replace(/^\\/, "").replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  });
  return new RegExp(`^${source}${")".repeat(braces)}$`, "su");
}
