import { createReadStream } from "node:fs";
import { readdir, readlink, realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { FileAccessError } from "./errors.js";
import type { FileQuery } from "./gen/meshplan/v1/input_pb.js";

/**
 * Reads one byte over the largest file that the server takes, which is one that `file()` reads. So
 * it refuses any file that was cut short.
 */
export function readFile(name: string): Promise<Buffer> {
  return buffer(createReadStream(name, { end: 8 * 2 ** 20 }));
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
      for await (const found of this.#walk(top, "", depth)) {
        if (matcher.test(found)) yield top + found;
      }
    }
  }

  /**
   * Lists files. With no limit on depth, links to folders are not followed. A link that leads outside
   * is treated alike whatever is there: it is refused if it would be followed, else listed as a file.
   */
  async *#walk(top: string, below: string, depth: number): AsyncGenerator<string> {
    const folder = await this.#resolve(top + below);
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      if (entry.name === ".git") continue;
      const name = path.posix.join(below, entry.name);
      const full = path.join(folder, entry.name);
      if (entry.isSymbolicLink() && !(await this.#allows(await withoutLinks(full)))) {
        if (depth > 1 && depth < Infinity) throw new FileAccessError(top + name);
        yield name;
      } else if (!(await statIfThere(full))?.isDirectory()) {
        yield name;
      } else if (depth === Infinity ? entry.isDirectory() : depth > 1) {
        yield* this.#walk(top, name, depth - 1);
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
    if (!(await this.#allows(full))) throw new FileAccessError(name);
    return full;
  }

  async #allows(resolved: string): Promise<boolean> {
    return (await this.#allowed).some((allowed) => {
      const inside = path.relative(allowed, resolved);
      const parts = inside.toLowerCase().split(path.sep);
      return parts[0] !== ".." && !parts.includes(".git") && !path.isAbsolute(inside);
    });
  }
}

function statIfThere(full: string) {
  return stat(full).catch(() => undefined);
}

/**
 * Follows the symbolic links in a path, also one whose target does not exist. A path with more links
 * than any system follows, as in a loop, is returned as it is: it cannot be opened.
 */
async function withoutLinks(given: string): Promise<string> {
  let linksLeft = 255;
  async function follow(full: string): Promise<string> {
    const resolved = await realpath(full).catch(() => undefined);
    if (resolved || path.dirname(full) === full) return resolved ?? full;
    const parent = await follow(path.dirname(full));
    const last = path.join(parent, path.basename(full));
    const target = await readlink(last).catch(() => undefined);
    return target && --linksLeft >= 0 ? follow(path.resolve(parent, target)) : last;
  }
  const resolved = await follow(given);
  return linksLeft >= 0 ? resolved : given;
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
