// Lends a TypeScript SDK client to hosts.py, in JSON lines on standard input and output.
//   in:  {method, params} asks the client to send a request; {id, result} answers the server's.
//   out: {result} or {error} for the connection and then each request; {method, params, id?} for
//        what the server sends.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { sdk, server, env, capabilities } = JSON.parse(process.argv[2]);
const isV1 = sdk.startsWith("ts1");
const { Client } = require(
  isV1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client",
);
const { StdioClientTransport } = require(
  isV1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio",
);
const { StreamableHTTPClientTransport } = require(
  isV1 ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client",
);

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
const apps = ["extensions", { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } }];
const client = new Client(
  { name: "interop", version: "1" },
  {
    capabilities: Object.fromEntries(capabilities.map((name) => (name === "apps" ? apps : [name, {}]))),
    versionNegotiation: { mode: sdk.endsWith("both") ? "auto" : "legacy" },
  },
);

const awaited = [];
const ask = ({ method, params = {} }) =>
  new Promise((resolve) => send({ id: awaited.push(resolve) - 1, method, params }));
const v1 = require("@modelcontextprotocol/sdk/types.js");
const requests = {
  elicitation: isV1 ? v1.ElicitRequestSchema : "elicitation/create",
  sampling: isV1 ? v1.CreateMessageRequestSchema : "sampling/createMessage",
  roots: isV1 ? v1.ListRootsRequestSchema : "roots/list",
};
for (const name of capabilities) if (name in requests) client.setRequestHandler(requests[name], ask);
client.fallbackNotificationHandler = async ({ method, params = {} }) => send({ method, params });

const options = { onprogress: (params) => send({ method: "notifications/progress", params }) };
const methods = {
  "tools/list": (params) => client.listTools(params),
  "tools/call": (params) =>
    isV1 ? client.callTool(params, undefined, options) : client.callTool(params, options),
  "resources/list": (params) => client.listResources(params),
  "resources/read": (params) => client.readResource(params),
  "prompts/list": (params) => client.listPrompts(params),
  "prompts/get": (params) => client.getPrompt(params),
};

const transport = server.url
  ? new StreamableHTTPClientTransport(new URL(server.url), {
      requestInit: { headers: { Authorization: `Bearer ${server.token}` } },
    })
  : new StdioClientTransport({ command: server[0], args: server.slice(1), env });
let version;
// The only way in which the first SDK tells which version it agreed on.
if (isV1) transport.setProtocolVersion ??= (agreed) => (version = agreed);
await client.connect(transport);
send({ result: { version: version ?? transport.protocolVersion ?? client.getNegotiatedProtocolVersion() } });

for await (const line of createInterface({ input: process.stdin })) {
  const { id, result, method, params } = JSON.parse(line);
  if (method === undefined) awaited[id](result);
  else {
    methods[method](params).then(
      (result) => send({ result }),
      (error) => send({ error: String(error) }),
    );
  }
}
await client.close();
