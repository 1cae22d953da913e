// Runs "nodegate mcp ARGUMENTS..." under the official SDK's client, and prints what it gets.
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');

(async () => {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StdioClientTransport({ command: 'nodegate', args: ['mcp', ...process.argv.slice(2)], stderr: 'ignore' }));
  console.log(JSON.stringify({
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    nodes: await client.callTool({ name: 'list_nodes', arguments: {} }),
    photo: await client.callTool({ name: 'take_photo', arguments: { node: 'pi' } }),
    sms: await client.callTool({ name: 'invoke', arguments: { node: 'pi', command: 'sms.send', params: { to: '1', message: 'x' } } }),
  }));
  await client.close();
})();
