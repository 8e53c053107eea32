//! A bare JSON-RPC client, which can also send what no SDK would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::World;

pub struct Client {
    pub server: Child,
    pub stdin: Option<ChildStdin>,
    messages: Receiver<Value>,
    /// Messages that came while another was awaited.
    pub backlog: Vec<Value>,
    last_id: u64,
}

/// The result of a tool call.
#[derive(Debug)]
pub struct Reply {
    pub is_error: bool,
    pub text: String,
    pub data: Value,
}

/// `fumehood mcp OPTIONS`, with the options split at spaces.
pub fn server(world: &World, options: &str) -> Command {
    let mut command = world.fumehood(["mcp"]);
    command.args(options.split_whitespace());
    command
}

pub fn shell(code: &str) -> Value {
    json!({"language": "shell", "code": code})
}

/// `arguments`, with the fields of `more` added.
pub fn with(mut arguments: Value, more: Value) -> Value {
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    arguments
}

impl Client {
    pub fn start(world: &World, options: &str) -> Self {
        Self::spawn(&mut server(world, options)).initialized(json!({}))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        Self { stdin: server.stdin.take(), server, messages, backlog: Vec::new(), last_id: 0 }
    }

    pub fn initialized(mut self, capabilities: Value) -> Self {
        let client = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client});
        assert_eq!(self.request("initialize", hello)["result"]["serverInfo"]["name"], "fumehood");
        self.send(json!({"method": "notifications/initialized"}));
        self
    }

    pub fn send_raw(&mut self, line: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    pub fn send(&mut self, message: Value) {
        self.send_raw(with(message, json!({"jsonrpc": "2.0"})).to_string().as_bytes());
    }

    /// The first message that is `wanted`. The deadline only keeps a failing test from hanging.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.backlog.iter().position(&wanted) {
                return self.backlog.remove(at);
            }
            self.backlog.push(self.messages.recv_timeout(Duration::from_secs(120)).unwrap());
        }
    }

    pub fn begin_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.receive(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin_request(method, params);
        self.response(id)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin_request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Reply {
        let response = self.response(id);
        let result = &response["result"];
        let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"));
        let (is_error, data) = (result["isError"] == true, result["structuredContent"].clone());
        Reply { is_error, text: text.into(), data }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    #[track_caller]
    pub fn sh(&mut self, code: &str) -> Reply {
        self.call("execute", shell(code))
    }

    pub fn cancel(&mut self, id: u64) {
        self.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    pub fn tool(&mut self, name: &str) -> Value {
        let listed = self.request("tools/list", json!({}));
        listed["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .find(|tool| tool["name"] == name)
            .unwrap()
            .clone()
    }

    /// Every process beneath the server.
    pub fn descendants(&self) -> Vec<u32> {
        let mut found = vec![self.server.id()];
        let mut next = 0;
        while let Some(pid) = found.get(next) {
            let tasks =
                std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            for children in
                tasks.flat_map(|task| std::fs::read_to_string(task.path().join("children")))
            {
                found.extend(children.split_whitespace().map(|pid| pid.parse::<u32>().unwrap()));
            }
            next += 1;
        }
        found.split_off(1)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.stdin.take();
        if std::thread::panicking() {
            let _ = self.server.kill();
        }
        let _ = self.server.wait();
    }
}

impl Reply {
    /// Asserts success, and gives the structured result.
    #[track_caller]
    pub fn ok(&self) -> &Value {
        assert!(!self.is_error && self.data["schema"] == 1, "{self:#?}");
        &self.data
    }

    #[track_caller]
    pub fn stdout(&self) -> &str {
        self.ok()["stdout"].as_str().unwrap()
    }

    #[track_caller]
    pub fn fails(&self, message: &str) {
        assert!(self.is_error && self.text.contains(message), "{message:?}: {self:#?}");
    }

    /// Whether `text` is anywhere in the reply.
    pub fn holds(&self, text: &str) -> bool {
        self.text.contains(text) || self.data.to_string().contains(text)
    }
}
