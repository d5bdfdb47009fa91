// Makes visits with a TypeScript SDK's client: node client.js 1|2|2-auto VISITS.
// clients_test.go describes the input and the output.
const [sdk, visits] = process.argv.slice(2);

const modules =
  sdk === "1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"]
    : ["client", "client/stdio"];
const mcp = Object.assign({}, ...(await Promise.all(modules.map((m) => import(`@modelcontextprotocol/${m}`)))));

// 1.x names a message by its schema, and 2.x by its method.
const kind = (method, schema) => (sdk === "1" ? mcp[schema] : method);

const methods = {
  "tools/list": "listTools",
  "tools/call": "callTool",
  "prompts/list": "listPrompts",
  "prompts/get": "getPrompt",
  "resources/list": "listResources",
  "resources/templates/list": "listResourceTemplates",
  "resources/read": "readResource",
  "resources/subscribe": "subscribeResource",
  "completion/complete": "complete",
};

// A call with a `task` is polled to its end, which only 1.x can do. Its _meta has the task's random id.
async function send(client, { method, params: { task, ...params } }, events) {
  if (!task) return client[methods[method]](params);
  for await (const message of client.experimental.tasks.callToolStream(params, undefined, { task })) {
    if (message.type === "taskCreated") events.push("task created");
    if (message.type === "error") throw message.error;
    if (message.type === "result") return { content: message.result.content };
  }
}

for (const { url, command, root, steps } of JSON.parse(visits)) {
  let events = [];
  const client = new mcp.Client(
    { name: "interop", version: "1" },
    {
      capabilities: { elicitation: { form: {} }, sampling: {}, roots: {} },
      ...(sdk === "2-auto" && { versionNegotiation: { mode: "auto" } }),
    },
  );
  client.setRequestHandler(kind("roots/list", "ListRootsRequestSchema"), () => ({ roots: [{ uri: root }] }));
  client.setRequestHandler(kind("elicitation/create", "ElicitRequestSchema"), ({ params }) => {
    events.push(`elicitation: ${params.message}`);
    return { action: "accept", content: { name: "Ada" } };
  });
  client.setRequestHandler(kind("sampling/createMessage", "CreateMessageRequestSchema"), ({ params }) => {
    events.push(`sampling: ${params.systemPrompt}`);
    return { role: "assistant", model: "none", content: { type: "text", text: "a sample" } };
  });
  client.setNotificationHandler(kind("notifications/progress", "ProgressNotificationSchema"), ({ params }) => {
    events.push(`progress: ${params.progress}/${params.total}`);
  });
  client.setNotificationHandler(
    kind("notifications/resources/updated", "ResourceUpdatedNotificationSchema"),
    ({ params }) => events.push(`updated: ${params.uri}`),
  );
  await client.connect(
    url
      ? new mcp.StreamableHTTPClientTransport(new URL(url))
      : new mcp.StdioClientTransport({ command: command[0], args: command.slice(1) }),
  );

  const answers = [];
  for (const step of steps) {
    events = [];
    const answer = await send(client, step, events).then(
      (result) => ({ result }),
      (error) => ({ error: `${error.code}: ${error.message}` }),
    );
    const giveUp = Date.now() + 5000;
    while (events.length < step.events && Date.now() < giveUp) await new Promise((r) => setTimeout(r, 10));
    answers.push({ ...answer, events: events.slice(0, step.events) });
  }
  const version = client.getNegotiatedProtocolVersion?.() ?? client.transport.protocolVersion;
  const server = [client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()];
  console.log(JSON.stringify({ version, server, answers }));
  await client.transport.terminateSession?.();
  await client.close();
}
