import { homedir } from "node:os";
import { create } from "@bufbuild/protobuf";
import { MeshplanError } from "./errors.js";
import { Folder, readFile } from "./folder.js";
import {
  type FileQuery,
  FileSchema,
  type JobFile,
  JobFileSchema,
  type JobInput,
  JobInputSchema,
} from "./gen/meshplan/v1/input_pb.js";

export interface JobOptions {
  /** Values as given to `-var`. */
  variables?: Record<string, string>;
  /** Paths as given to `-var-file`. Later ones win. */
  variableFiles?: string[];
  /** Such as `process.env`. Only the NOMAD_VAR_* values that the job names are sent. */
  environment?: Record<string, string | undefined>;
  /** What `file()` resolves against. Default: the process's. */
  workingDirectory?: string;
  /** The other folders whose files the server may ask for. */
  mayRead?: string[];
}

const maxFiles = 10_000;
const maxTotalMiB = 24;
const maxRounds = 50;
const variablePrefix = "NOMAD_VAR_";

export async function loadJob(
  path: string,
  options: JobOptions,
  probe: (job: JobInput) => Promise<FileQuery[]>,
): Promise<JobInput> {
  const data = await readFile(path);
  const file = create(JobFileSchema, {
    name: path,
    content: { case: "data", value: data },
    variables: { ...options.variables },
  });
  for (const name of options.variableFiles ?? []) {
    file.variableFiles.push(newFile(name, await readFile(name)));
  }
  // Dropping zero bytes lets the searches in this text see through UTF-16.
  const text = data.toString("utf8").replaceAll("\0", "");
  const words = new Set(text.match(/[\p{L}\p{M}\p{N}_-]+/gu));
  for (const [key, value] of Object.entries(options.environment ?? {})) {
    const name = key.slice(variablePrefix.length);
    if (key.startsWith(variablePrefix) && value !== undefined && words.has(name)) {
      file.environmentVariables[name] = value;
    }
  }

  const job = create(JobInputSchema, { input: { case: "file", value: file } });
  const folder = new Folder(options.workingDirectory ?? ".", options.mayRead ?? []);
  if (text.includes("abspath")) file.workingDirectory = folder.root;
  if (text.includes("pathexpand")) file.homeDirectory = homedir();
  if (/\bfile(base64|exists|set)?\s*\(/.test(text)) await gather(file, folder, () => probe(job));
  return job;
}

/** Asks until the job wants nothing new, because one file's content can name the next. */
async function gather(file: JobFile, folder: Folder, probe: () => Promise<FileQuery[]>) {
  const tried = new Set<string>();
  let size = 0;
  for (let round = 1, had = -1; had < file.files.length; round++) {
    had = file.files.length;
    for await (const path of folder.candidates(await probe())) {
      const data = tried.has(path) ? undefined : await folder.read(path);
      tried.add(path);
      if (!data) continue;
      file.files.push(newFile(path, data));
      size += data.length;
      if (file.files.length > maxFiles || size > maxTotalMiB * 2 ** 20 || round > maxRounds) {
        throw new MeshplanError(
          `${file.name}: its file functions reach more than ${maxFiles} files or` +
            ` ${maxTotalMiB} MiB, or chain more than ${maxRounds} deep`,
        );
      }
    }
  }
}

function newFile(name: string, value: Uint8Array) {
  return create(FileSchema, { name, content: { case: "data", value } });
}
