// A client that knows only the documented protocol: node client.cjs URL SECRET
const jwt = require('jsonwebtoken');
const WebSocket = require('ws');

const [url, secret] = process.argv.slice(2);
const token = jwt.sign({ deviceId: 'laptop', scope: ['read', 'write'] }, secret, { subject: 'me', audience: 'nodegate', expiresIn: '1h' });
const socket = new WebSocket(`${url}/bridge?token=${token}&deviceId=laptop`);
socket.on('open', () => socket.send(JSON.stringify({ type: 'query', id: 'q', sessionId: 'main', messages: [{ role: 'user', content: 'hi' }] })));
socket.on('message', (data) => {
  console.log(String(data));
  if (JSON.parse(data).type === 'done') socket.close();
});
