// The notes server on the TypeScript SDKs. Usage: notes_server.mjs PORT 1|2
// Version 1 is legacy and keeps sessions. Version 2 speaks both eras and keeps none.
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { serve } = require("@hono/node-server");
const { z } = require("zod");
const [port, version] = process.argv.slice(2);
const notes = [];
const say = (text) => ({ content: [{ type: "text", text }] });

function withTools(server) {
  const region = z.string().meta({ "x-mcp-header": "Region" });
  const annotations = { readOnlyHint: true, openWorldHint: false };
  server.registerTool("read_notes", { inputSchema: z.object({ region }), annotations }, (given) =>
    say([given.region, ...notes].join("\n")),
  );
  server.registerTool("add_note", { inputSchema: z.object({ text: z.string() }) }, ({ text }) => {
    notes.push(text);
    return say("added");
  });
  return server;
}

function version1() {
  const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
  const {
    WebStandardStreamableHTTPServerTransport: Transport,
  } = require("@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js");
  const sessions = new Map();
  return async (request) => {
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
    const transport = new Transport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await withTools(new McpServer({ name: "notes", version: "1" })).connect(transport);
    return transport.handleRequest(request);
  };
}

function version2() {
  const { McpServer, createMcpHandler } = require("@modelcontextprotocol/server");
  const handler = createMcpHandler(() => withTools(new McpServer({ name: "notes", version: "1" })));
  return (request) => handler.fetch(request);
}

const fetch = version === "1" ? version1() : version2();
serve({ fetch, hostname: "127.0.0.1", port: Number(port) }, ({ port }) => console.log(`${port}`));
