import http from 'node:http';
import httpProxy from 'http-proxy';
import Koa from 'koa';

const proxy = httpProxy.createProxyServer({ target: process.env.SITE, agent: new http.Agent({ keepAlive: true }) });
const app = new Koa().use((ctx) => {
  ctx.respond = false;
  proxy.web(ctx.req, ctx.res, {}, () => ctx.res.destroy());
});
app.silent = true;
app.listen(Number(process.env.PORT), '127.0.0.1');
