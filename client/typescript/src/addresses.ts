import { BlockList, isIPv6 } from "node:net";

const hostAndPort = /^(?:\[([0-9a-f:.]+)\]|([\w.]+))(?::\d+)?$/i;
const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

/**
 * Whether a gRPC target is a Unix socket, or has only loopback addresses. No name is looked up, and
 * a target that names its own DNS server, as `dns://SERVER/localhost` does, is not local. Nor is
 * `unix-abstract:NAME`, since gRPC for Node.js takes "unix-abstract" for the name of a host.
 */
export function isLocal(target: string): boolean {
  const [, scheme, rest = target] = /^(unix|dns|ipv4|ipv6):(?:\/\/\/)?(.+)$/.exec(target) ?? [];
  if (scheme === "unix") return true;
  const isList = scheme === "ipv4" || scheme === "ipv6";
  return (isList ? rest.split(",") : [rest]).every(isLoopback);
}

function isLoopback(address: string): boolean {
  const [, ipv6, host = ipv6 ?? ""] = hostAndPort.exec(address) ?? [];
  return host.toLowerCase() === "localhost" || loopback.check(host, isIPv6(host) ? "ipv6" : "ipv4");
}
