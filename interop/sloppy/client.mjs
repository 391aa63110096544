// Makes the visits on standard input with a TypeScript SDK client, as clients.py does with
// the Python one, and writes what was seen on each.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { sdk, visits, greeting, lanes } = JSON.parse(readFileSync(0, "utf8"));
const load = (v1, v2) =>
  require(`@modelcontextprotocol/${sdk === "ts1" ? `sdk/client/${v1}.js` : v2}`);
const { Client } = load("index", "client");
const { StdioClientTransport } = load("stdio", "client/stdio");
const { StreamableHTTPClientTransport } = load("streamableHttp", "client");

async function visit({ server, environment, seconds }) {
  const client = new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const transport =
    typeof server === "string"
      ? new StreamableHTTPClientTransport(new URL(server))
      : new StdioClientTransport({ command: server[0], args: server.slice(1), env: environment });
  let seen = "";
  await new Promise((finish) => {
    setTimeout(finish, seconds * 1000);
    const see = (thing) => (seen += JSON.stringify(thing)).includes(greeting) && finish();
    client.fallbackNotificationHandler = async (notification) => see(notification);
    const use = async () => {
      await client.connect(transport);
      await client.listTools();
      const [call, options] = [{ name: "read" }, { onprogress: see }];
      const rest = sdk === "ts1" ? [undefined, options] : [options];
      see(await client.callTool(call, ...rest));
    };
    use().catch((error) => {
      // A parser's complaint may quote the message that it refused.
      if (error.code !== undefined) see(error.message);
      finish();
    });
  });
  await client.close();
  return seen;
}

const seen = [];
const queue = visits.entries();
const lane = async () => {
  for (const [index, next] of queue) seen[index] = await visit(next);
};
await Promise.all(Array.from({ length: lanes }, lane));
process.stdout.write(JSON.stringify(seen), () => process.exit());
