// Plans an update, and exits as the command line would: node dist/example/plan.js HOST:PORT OLD NEW
import { Client, MeshplanError } from "meshplan-client";
import { Conclusion, ConclusionSchema, FailOn } from "meshplan-client/v1/conclusion";
import { ActionSchema } from "meshplan-client/v1/plan";

const [address, oldPath, newPath] = process.argv.slice(2);
if (!address || !oldPath || !newPath) {
  console.error("usage: plan.js HOST:PORT OLD NEW");
  process.exit(2);
}

const client = new Client(address, { token: process.env.MESHPLAN_SERVER_TOKEN });
try {
  const current = await client.loadJob(oldPath);
  const desired = await client.loadJob(newPath);
  const reply = await client.planUpdate({ current, desired, gate: { failOn: [FailOn.WARNING] } });
  for (const group of reply.groups) console.log(group.name, ActionSchema.value[group.action].name);
  for (const finding of reply.findings) console.log(`${finding.code}: ${finding.message}`);
  for (const entry of reply.notChecked) console.log(`not checked: ${entry.what}`);
  console.log(ConclusionSchema.value[reply.conclusion].name);
  if (reply.conclusion !== Conclusion.PASS) {
    process.exitCode = reply.conclusion === Conclusion.FAIL ? 1 : 2;
  }
} catch (error) {
  if (!(error instanceof MeshplanError)) throw error;
  console.error(error.message);
  process.exitCode = 2;
} finally {
  client.close();
}
