// Loaded into Node by NODE_OPTIONS. Node ignores https_proxy, so this sends fetch and the http and
// https modules through fumehood's proxy. It is a convenience: there is no other way out.
"use strict";
const http = require("http");
const https = require("https");
const net = require("net");
const tls = require("tls");

const proxy = /^http:\/\/(.+):(\d+)$/.exec(process.env.https_proxy || "");
const direct = (process.env.no_proxy || "").split(",");
const isDirect = (host) => direct.includes(host) || host.endsWith(".localhost");

// Calls back with a socket to `host`, over TLS if `tlsOptions` are given.
function tunnel(host, port, tlsOptions, done) {
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const request = http.request({
    method: "CONNECT",
    path,
    headers: { host: path },
    createConnection: () => net.connect({ host: proxy[1], port: proxy[2], noDelay: true }),
  });
  request.once("error", done).end();
  request.once("connect", (response, socket, head) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      const reason = head.toString().trim() || `fumehood: refused ${path}`;
      return done(Object.assign(new Error(reason), { code: "ECONNREFUSED" }));
    }
    if (head.length) socket.unshift(head);
    done(null, tlsOptions ? tls.connect({ ...tlsOptions, host, socket }) : socket);
  });
}

function patchAgent(Agent, isSecure) {
  const createConnection = Agent.prototype.createConnection;
  Agent.prototype.createConnection = function (options, done) {
    const isForProxy = options && options.host && !options.socketPath && !options.socket;
    if (!isForProxy || typeof done !== "function" || isDirect(options.host)) {
      return createConnection.apply(this, arguments);
    }
    tunnel(options.host, options.port, isSecure && options, done);
  };
}

function connectForFetch({ hostname, protocol, port, servername }, done) {
  const host = hostname.replace(/^\[|\]$/g, "");
  const name = servername || (net.isIP(host) ? undefined : host);
  const tlsOptions = protocol === "https:" && { servername: name, ALPNProtocols: ["http/1.1"] };
  port = Number(port) || (tlsOptions ? 443 : 80);
  const awaitReady = (socket, event) => {
    socket.once("error", done).once(event, () => done(null, socket.off("error", done)));
  };
  if (isDirect(host)) {
    const socket = (tlsOptions ? tls : net).connect({ ...tlsOptions, host, port });
    return awaitReady(socket, tlsOptions ? "secureConnect" : "connect");
  }
  tunnel(host, port, tlsOptions, (error, socket) => {
    if (error || !tlsOptions) done(error, socket);
    else awaitReady(socket, "secureConnect");
  });
}

// Node does not export the Agent of its fetch, so it is taken from the default dispatcher. That
// waits for the first call, since loading it slows every start.
function patchFetch(fetch) {
  let isPatched = false;
  const keys = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
  globalThis.fetch = function (input, init) {
    if (!isPatched) {
      isPatched = true;
      new Headers();
      for (const key of keys) {
        const Agent = globalThis[key] && globalThis[key].constructor;
        if (Agent && Agent.name === "Agent") globalThis[key] = new Agent({ connect: connectForFetch });
      }
    }
    return fetch(input, init);
  };
}

if (proxy) {
  patchAgent(http.Agent, false);
  patchAgent(https.Agent, true);
  if (globalThis.fetch) patchFetch(globalThis.fetch);
}
