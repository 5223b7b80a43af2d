// Reads one simulation from each line of JSON, and answers each with a line that holds IAM's decision.
import { createInterface } from "node:readline";
import { runSimulation } from "@cloud-copilot/iam-simulate";

for await (const line of createInterface({ input: process.stdin })) {
  const { resultType, overallResult, errors } = await runSimulation(JSON.parse(line), {});
  console.log(JSON.stringify(resultType === "error" ? { errors } : { decision: overallResult }));
}
