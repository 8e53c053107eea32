//! `--allow-host`, `--forward` and `--broker`, against mocks on the loopback.
//!
//! Nothing here looks up a name. The `.test` names are either refused, or handed to a mock of a
//! company's proxy.
#![cfg(feature = "proxy")]

#[path = "../common/mod.rs"]
mod common;

mod broker;
mod clients;
mod limits;
mod mock;
mod proxy;
mod scrub;
mod tools;

use std::process::Command;

use common::{Finish, Ran, World};
use mock::{Ca, Mock};

const TOKEN: &str = "canary-Token/4f9a+1c7e5b30d862";

/// For Python snippets that speak to the proxy themselves.
const SOCKETS: &str = r#"
import os, socket, ssl, time
def proxy():
    return socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
def head(s):
    text = b""
    while not text.endswith(b"\r\n\r\n") and (byte := s.recv(1)):
        text += byte
    return text.decode()
def status(s):
    return head(s)[9:12] or "closed"
def ask(request, s=None):
    s = s or proxy()
    s.sendall(request.encode("latin-1") + b"\r\n\r\n")
    return status(s)
def tunnel(target):
    s = proxy()
    assert ask(f"CONNECT {target} HTTP/1.1", s) == "200"
    return s
"#;

/// A world whose caller has `TOKEN`, and whose project has a mock CA's certificate in `ca.crt`.
struct Site {
    world: World,
    ca: Ca,
    company_proxy: Option<Mock>,
}

impl Site {
    fn new() -> Self {
        let site = Self { world: World::ordinary(), ca: Ca::new(), company_proxy: None };
        site.world.write("ca.crt", site.ca.pem());
        site
    }

    /// Makes every name that the proxy allows lead to `server`.
    fn route_names_to(&mut self, server: &Mock) {
        self.company_proxy = Some(Mock::company_proxy(server));
    }

    fn snippet(&self, options: &str, language: &str, code: &str) -> Command {
        let mut command = self.world.snippet(&format!("--mode isolated {options}"), language, code);
        command.env("TOKEN", TOKEN);
        if let Some(proxy) = &self.company_proxy {
            command.env("https_proxy", proxy.url()).env("http_proxy", proxy.url());
        }
        command
    }

    fn sh(&self, options: &str, code: &str) -> Ran {
        self.snippet(options, "shell", code).ran()
    }

    fn python(&self, options: &str, code: &str) -> Ran {
        self.snippet(options, "python", &format!("{SOCKETS}{code}")).ran()
    }
}

fn denied_targets(result: &serde_json::Value) -> Vec<&str> {
    let denials = result["denials"].as_array().unwrap();
    denials.iter().map(|denial| denial["target"].as_str().unwrap()).collect()
}
