import { setTimeout as sleep } from "node:timers/promises";
import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { isLocal } from "./addresses.js";
import { decoded, ServiceError } from "./errors.js";
import type { AuditRegistrationsRequestSchema } from "./gen/meshplan/v1/audit_pb.js";
import type { FleetFileSchema, FleetOptionsSchema } from "./gen/meshplan/v1/fleet_pb.js";
import type { JobInput } from "./gen/meshplan/v1/input_pb.js";
import type { PlanNodesRequestSchema } from "./gen/meshplan/v1/nodes_pb.js";
import * as api from "./gen/meshplan/v1/plan_service_pb.js";
import { type JobOptions, loadJob } from "./load.js";

/** PEM contents. With no `ca`, the system's authorities are trusted. */
export interface TlsOptions {
  ca?: Buffer | string;
  cert?: Buffer | string;
  key?: Buffer | string;
  /** The name in the server's certificate, if not the address's. */
  serverName?: string;
}

export interface ClientOptions {
  /** Each call's deadline, retries included. Default: one minute. */
  timeoutMs?: number;
  /** How often a call is tried again while the server is away. Default: 4. */
  retries?: number;
  /** Unset: plaintext. */
  tls?: TlsOptions;
  /** A bearer token. Without `tls`, an address other than loopback or a Unix socket throws. */
  token?: string;
  /** Has a live server read Nomad with this token, not its own. It needs `tls` as `token` does. */
  nomadToken?: string;
  /** Sends tokens to any address without TLS, for when something else encrypts the connection. */
  allowPlaintextToken?: boolean;
}

export interface CallOptions {
  /** Replaces the client's, for this call. */
  timeoutMs?: number;
  /**
   * Replaces the client's, for a service that passes on its own callers' tokens. If the key is there
   * and its value is undefined or empty, the call throws, since it would be read with another token.
   */
  nomadToken?: string;
  /** Cancels the call, which then throws the signal's reason. */
  signal?: AbortSignal;
}

type Init<Schema extends DescMessage> = MessageInitShape<Schema>;
type Method<In, Out> = DescMethod & { input: In; output: Out };

const methods = api.PlanService.method;
const firstPauseMs = 100;
const longestPauseMs = 2000;
const unchanged = (data: Buffer) => data;

/** Calls a meshplan server. Calls throw InvalidInputError or ServiceError. Close it when done. */
export class Client {
  readonly #channel: grpc.Client;
  readonly #metadata = new grpc.Metadata();
  readonly #timeoutMs: number;
  readonly #retries: number;
  readonly #maySendTokens: boolean;

  /** Connects on the first call. `address` is HOST:PORT or any gRPC target. */
  constructor(address: string, options: ClientOptions = {}) {
    const { timeoutMs, retries, tls, token, nomadToken, allowPlaintextToken } = options;
    this.#timeoutMs = timeoutMs ?? 60_000;
    this.#retries = retries ?? 4;
    this.#maySendTokens = Boolean(tls || isLocal(address) || allowPlaintextToken);
    if (token) this.#metadata.set("authorization", `Bearer ${this.#sendable(token, "a token")}`);
    if (nomadToken !== undefined) this.#setNomadToken(this.#metadata, nomadToken);
    const pem = (content?: Buffer | string) => (content ? Buffer.from(content) : null);
    const credentials = tls
      ? grpc.credentials.createSsl(pem(tls.ca), pem(tls.key), pem(tls.cert))
      : grpc.credentials.createInsecure();
    this.#channel = new grpc.Client(address, credentials, {
      "grpc.max_receive_message_length": -1,
      "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
      // gRPC's own second would outlast most of the retries.
      "grpc.initial_reconnect_backoff_ms": firstPauseMs,
      "grpc.max_reconnect_backoff_ms": 5000,
      // A frozen server keeps its connections open. Only a ping tells it from a slow one.
      "grpc.keepalive_time_ms": 10_000,
      "grpc.keepalive_timeout_ms": 5000,
      "grpc.keepalive_permit_without_calls": 1,
      // A proxy from the environment would carry a local call, and its token, somewhere else.
      "grpc.enable_http_proxy": isLocal(address) ? 0 : 1,
      ...(tls?.serverName ? { "grpc.ssl_target_name_override": tls.serverName } : {}),
    });
  }

  close(): void {
    this.#channel.close();
  }

  /**
   * Reads a job file, with its variables and the files that its file functions read. The server
   * says which those are; one outside `workingDirectory` and `mayRead` throws FileAccessError.
   */
  loadJob(path: string, options: JobOptions & CallOptions = {}): Promise<JobInput> {
    return loadJob(path, options, async (job) => {
      return (await this.parseJob({ job }, options)).fileQueries;
    });
  }

  /** Reads and validates a job. A bad job is no exception: see the reply's diagnostics. */
  parseJob(request: Init<typeof api.ParseJobRequestSchema>, options?: CallOptions) {
    return this.#unary(methods.parseJob, request, options);
  }

  /**
   * What Nomad will do. With no `current` the job is new; with no `desired` it is stopped. With
   * `{ desired, live: {} }` the server reads the running job and its cluster. With
   * `{ revert, live: {} }` it also reads the stored version to go back to.
   */
  planUpdate(request: Init<typeof api.PlanUpdateRequestSchema>, options?: CallOptions) {
    return this.#unary(methods.planUpdate, request, options);
  }

  /**
   * What becomes of the allocations on nodes that are drained or lost. With
   * `{ drain: ["node-7"], live: {} }` the server reads the jobs and their cluster.
   */
  planNodes(request: Init<typeof PlanNodesRequestSchema>, options?: CallOptions) {
    return this.#unary(methods.planNodes, request, options);
  }

  /** What stands registered for a running job. */
  listRegistrations(
    request: Init<typeof api.ListRegistrationsRequestSchema>,
    options?: CallOptions,
  ) {
    return this.#unary(methods.listRegistrations, request, options);
  }

  /** Which registrations an update changes. */
  diffRegistrations(
    request: Init<typeof api.DiffRegistrationsRequestSchema>,
    options?: CallOptions,
  ) {
    return this.#unary(methods.diffRegistrations, request, options);
  }

  /** What Consul holds and should not, lacks, or holds with old values. */
  auditRegistrations(request: Init<typeof AuditRegistrationsRequestSchema>, options?: CallOptions) {
    return this.#unary(methods.auditRegistrations, request, options);
  }

  /** What a finding's code means. With no code, what every one means. */
  explainFinding(request: Init<typeof api.ExplainFindingRequestSchema>, options?: CallOptions) {
    return this.#unary(methods.explainFinding, request, options);
  }

  /** Which meshplan answers, and which releases of Nomad it knows. */
  getVersion(request: Init<typeof api.GetVersionRequestSchema> = {}, options?: CallOptions) {
    return this.#unary(methods.getVersion, request, options);
  }

  /**
   * Plans many jobs. The last reply has the summary and the conclusion, and a bad job is a reply,
   * not an exception. Leaving the loop cancels the call.
   */
  planFleet(
    fleet: {
      files: Iterable<Init<typeof FleetFileSchema>>;
      options?: Init<typeof FleetOptionsSchema>;
      notes?: Init<typeof api.FleetNotesSchema>;
    },
    options?: CallOptions,
  ): AsyncGenerator<api.PlanFleetResponse, void> {
    const first = fleet.options ? [{ case: "options" as const, value: fleet.options }] : [];
    const files = Array.from(fleet.files, (value) => ({ case: "file" as const, value }));
    const last = fleet.notes ? [{ case: "notes" as const, value: fleet.notes }] : [];
    const requests = [...first, ...files, ...last].map((part) => ({ part }));
    return this.#call(methods.planFleet, requests, options);
  }

  #setNomadToken(metadata: grpc.Metadata, token: string | undefined): void {
    metadata.set("x-nomad-token", this.#sendable(token, "a Nomad token"));
  }

  /** The token without the space around it. Throws if it may not be sent. */
  #sendable(token: string | undefined, name: string): string {
    const word = token?.trim() ?? "";
    // gRPC's own complaint would quote the token.
    if (!/^[!-~]+$/.test(word)) throw new TypeError(`${name} is one word of ASCII`);
    if (!this.#maySendTokens) {
      throw new TypeError(
        `${name} is not sent to another machine without TLS: give tls, or ` +
          "allowPlaintextToken if something else encrypts the connection",
      );
    }
    return word;
  }

  async #unary<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    request: Init<In>,
    options?: CallOptions,
  ): Promise<MessageShape<Out>> {
    let only: MessageShape<Out> | undefined;
    for await (const reply of this.#call(method, [request], options)) only = reply;
    if (!only) throw new ServiceError("INTERNAL", "the server sent no reply");
    return only;
  }

  /** On the wire, a unary call is a stream of one request and one reply. */
  async *#call<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    requests: Init<In>[],
    options: CallOptions = {},
  ): AsyncGenerator<MessageShape<Out>, void> {
    const { timeoutMs = this.#timeoutMs, signal } = options;
    const metadata = this.#metadata.clone();
    if ("nomadToken" in options) this.#setNomadToken(metadata, options.nomadToken);
    const path = `/${method.parent.typeName}/${method.name}`;
    const input: In = method.input;
    const output: Out = method.output;
    const messages = requests.map((one) => Buffer.from(toBinary(input, create(input, one))));
    const deadline = Date.now() + timeoutMs;
    let retries = this.#retries;
    for (let pause = firstPauseMs; ; pause = Math.min(2 * pause, longestPauseMs)) {
      signal?.throwIfAborted();
      const call = this.#channel.makeBidiStreamRequest(path, unchanged, unchanged, metadata, {
        deadline,
      });
      const cancel = () => call.cancel();
      signal?.addEventListener("abort", cancel);
      call.on("error", () => {}); // cancelling emits one, when the loop may no longer listen
      try {
        for (const message of messages) call.write(message);
        call.end();
        for await (const data of call) {
          if (method.methodKind !== "unary") retries = 0; // the caller would see this reply twice
          yield fromBinary(output, data);
        }
        return;
      } catch (error) {
        signal?.throwIfAborted();
        if (!isStatus(error)) throw error;
        const wait = pause * (0.8 + 0.4 * Math.random());
        // A server that stops cancels the calls that it has not yet begun.
        const isAway = [grpc.status.UNAVAILABLE, grpc.status.CANCELLED].includes(error.code);
        const mayPass = isAway && Date.now() + wait < deadline;
        if (!mayPass || retries-- <= 0) throw decoded(error);
        await sleep(wait, undefined, { signal }).catch(() => {}); // the next round throws
      } finally {
        signal?.removeEventListener("abort", cancel);
        cancel();
      }
    }
  }
}

function isStatus(error: unknown): error is grpc.ServiceError {
  return error instanceof Error && "metadata" in error;
}
