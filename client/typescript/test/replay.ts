// Makes the calls of a script, for tests/clients/across_languages.py, which has its format.
import { readFileSync } from "node:fs";
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { InvalidInputSchema } from "../src/gen/meshplan/v1/diagnostic_pb.js";
import { JobInputSchema } from "../src/gen/meshplan/v1/input_pb.js";
import { PlanService } from "../src/gen/meshplan/v1/plan_service_pb.js";
import {
  Client,
  FileAccessError,
  InvalidInputError,
  type JobOptions,
  ServiceError,
} from "../src/index.js";

interface Call {
  method: string;
  requests: string[];
  nomad_token: string | null;
  path: string;
  options: Omit<JobOptions, "environment"> & { environment?: string[] };
}

const script = JSON.parse(readFileSync(0, "utf8"));
const read = (path?: string) => (path ? readFileSync(path) : undefined);
const client = connect();

function connect() {
  try {
    return new Client(script.address, {
      timeoutMs: 1000 * script.timeout,
      token: script.token,
      nomadToken: script.nomad_token ?? undefined,
      allowPlaintextToken: script.allow_plaintext_token,
      tls: script.ca && { ca: read(script.ca), cert: read(script.cert), key: read(script.key) },
    });
  } catch (error) {
    exitAsRefused(error);
  }
}

function exitAsRefused(error: unknown): never {
  console.error(String(error));
  process.exit(3);
}

function encode<Schema extends DescMessage>(schema: Schema, message: MessageShape<Schema>) {
  return Buffer.from(toBinary(schema, message)).toString("base64");
}

async function* perform(call: Call): AsyncGenerator<string> {
  const requests = call.requests.map((text) => Buffer.from(text, "base64"));
  const ofCall = call.nomad_token === null ? {} : { nomadToken: call.nomad_token };
  if (call.method === "LoadJob") {
    const environment = Object.fromEntries(
      call.options.environment?.map((e) => e.split("=")) ?? [],
    );
    yield encode(JobInputSchema, await client.loadJob(call.path, { ...call.options, environment }));
  } else if (call.method === "PlanFleet") {
    const { input, output } = PlanService.method.planFleet;
    const parts = requests.map((data) => fromBinary(input, data).part);
    const files = parts.flatMap((part) => (part.case === "file" ? [part.value] : []));
    const options = parts.find((part) => part.case === "options")?.value;
    const notes = parts.find((part) => part.case === "notes")?.value;
    for await (const reply of client.planFleet({ files, options, notes }, ofCall)) {
      yield encode(output, reply);
    }
  } else {
    const method = PlanService.methods.find((one) => one.name === call.method);
    if (!method || !requests[0]) throw new Error(`cannot call ${call.method}`);
    const request = fromBinary(method.input, requests[0]);
    const reply = await Reflect.get(client, method.localName).call(client, request, ofCall);
    yield encode(method.output, reply);
  }
}

function failure(error: unknown) {
  if (error instanceof FileAccessError) return { refused: true };
  if (error instanceof ServiceError) return { code: status[error.code], message: error.message };
  if (error instanceof TypeError) exitAsRefused(error);
  if (!(error instanceof InvalidInputError)) throw error;
  const { diagnostics, omitted } = error;
  const invalid = encode(InvalidInputSchema, create(InvalidInputSchema, { diagnostics, omitted }));
  return { code: status.INVALID_ARGUMENT, invalid };
}

for (const call of script.calls as Call[]) {
  const outcome = { replies: [] as string[], code: status.OK };
  try {
    for await (const reply of perform(call)) outcome.replies.push(reply);
  } catch (error) {
    Object.assign(outcome, failure(error));
  }
  console.log(JSON.stringify(outcome));
}
client.close();
