import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { AnySchema, anyUnpack } from "@bufbuild/protobuf/wkt";
import * as grpc from "@grpc/grpc-js";
import {
  type Diagnostic,
  type InvalidInput,
  InvalidInputSchema,
} from "./gen/meshplan/v1/diagnostic_pb.js";

/** The base of the client's own errors. */
export class MeshplanError extends Error {
  override name = this.constructor.name;
}

/** The request cannot be answered. The message gives the place and cause of the first problem. */
export class InvalidInputError extends MeshplanError {
  constructor(
    message: string,
    /** Where and why: errors, then warnings. */
    readonly diagnostics: Diagnostic[],
    /** How many more there are than fit in a gRPC status. */
    readonly omitted: number,
  ) {
    super(message);
  }
}

/** The call failed for another reason. */
export class ServiceError extends MeshplanError {
  constructor(
    /** gRPC's name for it, such as "UNAVAILABLE". */
    readonly code: keyof typeof grpc.status,
    message: string,
  ) {
    super(`${code}: ${message}`);
  }
}

/** The server asked for a file outside the folders that it may read. */
export class FileAccessError extends MeshplanError {
  constructor(readonly path: string) {
    super(
      `the server asks for ${JSON.stringify(path)}, which is outside the working directory` +
        " or in .git; if the job needs it, name its folder in mayRead",
    );
  }
}

export function decoded(error: grpc.ServiceError): MeshplanError {
  const [status] = error.metadata.get("grpc-status-details-bin");
  const invalid = status instanceof Uint8Array ? invalidInputIn(status) : undefined;
  if (invalid) return new InvalidInputError(error.details, invalid.diagnostics, invalid.omitted);
  const code = grpc.status[error.code] as ServiceError["code"];
  return new ServiceError(code, tooLarge(error.details) ?? error.details);
}

/** A request far over the server's limit is refused by gRPC itself, in words that name no setting. */
function tooLarge(message: string): string | undefined {
  const bytes = message.match(/SERVER: Received message larger than max \((\d+) vs/)?.[1];
  if (!bytes) return undefined;
  const mib = Math.ceil(Number(bytes) / 2 ** 20);
  return `the request is too large: raise the server's --max-message-mib to ${mib} or more`;
}

/** Reads the one field of google.rpc.Status that matters, to spare a dependency on its schema. */
function invalidInputIn(status: Uint8Array): InvalidInput | undefined {
  const detailsField = 3;
  const reader = new BinaryReader(status);
  while (reader.pos < reader.len) {
    const [field, wireType] = reader.tag();
    if (field !== detailsField) {
      reader.skip(wireType);
      continue;
    }
    const invalid = anyUnpack(fromBinary(AnySchema, reader.bytes()), InvalidInputSchema);
    if (invalid) return invalid;
  }
  return undefined;
}
