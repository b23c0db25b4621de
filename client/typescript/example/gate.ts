// Exits with 0 only if the job may be deployed: node dist/example/gate.js HOST:PORT FILE
import { Client } from "meshplan-client";
import { Conclusion } from "meshplan-client/v1/conclusion";
import { RenderFormat } from "meshplan-client/v1/report";

const [address = "", path = ""] = process.argv.slice(2);
const client = new Client(address, { token: process.env.MESHPLAN_SERVER_TOKEN });
const desired = await client.loadJob(path);
const reply = await client.planUpdate({ desired, live: {}, render: { format: RenderFormat.TEXT } });
client.close();
process.stdout.write(reply.rendered);
process.exitCode = reply.conclusion === Conclusion.PASS ? 0 : 1;
