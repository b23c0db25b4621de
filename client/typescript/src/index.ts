/** The TypeScript client for meshplan. The messages are in `meshplan-client/v1/*`. */
export { type CallOptions, Client, type ClientOptions, type TlsOptions } from "./client.js";
export { FileAccessError, InvalidInputError, MeshplanError, ServiceError } from "./errors.js";
export type { JobOptions } from "./load.js";
