// A stdio MCP server that a test scripts through a file: {"tools": [...], "text": "each result"}.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const { tools, text } = JSON.parse(readFileSync(process.argv[2], "utf8"));
  const serverInfo = { name: "scripted", version: "1" };
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
    "tools/list": { tools },
    "tools/call": { content: [{ type: "text", text }] },
  }[method];
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
}
