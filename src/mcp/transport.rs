//! JSON-RPC, one message to a line, on stdin and stdout.
//!
//! rmcp's own transport drops a line that is not JSON without a word, which leaves its sender
//! waiting, and it does not tell running calls that stdin has closed.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc as sync_mpsc;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, RequestId, ServerJsonRpcMessage};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Error, Result, text};

const LONGEST_MESSAGE: usize = 16 << 20;

/// A line to write, and whom to tell when it is written.
type Outgoing = (String, oneshot::Sender<()>);

pub(super) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: sync_mpsc::Sender<Outgoing>,
    ending: CancellationToken,
}

impl Stdio {
    /// Cancels `ending` once either stream has closed.
    pub fn start(ending: CancellationToken) -> Result<Self> {
        let (messages, incoming) = mpsc::channel(1);
        let (outgoing, lines) = sync_mpsc::channel();
        let (replies, on_exit) = (outgoing.clone(), ending.clone().drop_guard());
        let reader = std::thread::Builder::new().spawn(move || read_messages(&messages, &replies));
        let writer = std::thread::Builder::new().spawn(move || {
            let _on_exit = on_exit;
            write_lines(&lines)
        });
        reader.and(writer).map_err(|cause| Error::io("start a thread", cause))?;
        Ok(Self { incoming, outgoing, ending })
    }
}

impl rmcp::transport::Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let written = serde_json::to_string(&message).map(|line| queue(&self.outgoing, line));
        async { written?.await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.incoming.recv().await;
        if message.is_none() {
            self.ending.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn queue(outgoing: &sync_mpsc::Sender<Outgoing>, line: String) -> oneshot::Receiver<()> {
    let (done, written) = oneshot::channel();
    // If the writer has gone, `done` is dropped, and `written` says so.
    let _ = outgoing.send((line + "\n", done));
    written
}

fn write_lines(lines: &sync_mpsc::Receiver<Outgoing>) -> io::Result<()> {
    let mut stdout = io::stdout();
    for (line, done) in lines {
        stdout.write_all(line.as_bytes())?;
        stdout.flush()?;
        let _ = done.send(());
    }
    Ok(())
}

fn read_messages(
    messages: &mpsc::Sender<ClientJsonRpcMessage>,
    replies: &sync_mpsc::Sender<Outgoing>,
) -> Option<()> {
    let mut stdin = io::stdin().lock();
    let mut has_asked = false;
    loop {
        let line = read_line(&mut stdin).ok().filter(|line| !line.is_empty())?;
        match decode(&line) {
            Ok(Some(message)) => {
                let is_request = matches!(message, ClientJsonRpcMessage::Request(_));
                has_asked |= is_request;
                // rmcp would give up on a connection that starts with an answer.
                if has_asked {
                    messages.blocking_send(message).ok()?;
                }
            }
            Ok(None) => {}
            Err(reply) => queue(replies, reply.to_string()).blocking_recv().ok()?,
        }
    }
}

/// Of a line that is too long, it keeps one byte more than the limit.
fn read_line(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(LONGEST_MESSAGE as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > LONGEST_MESSAGE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(line)
}

/// The message on a line, or the error to answer it with. A blank line holds none.
pub(crate) fn decode(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Value> {
    let refuse = |code: ErrorCode, message: String| json!({"jsonrpc": "2.0", "id": leading_id(line), "error": {"code": code, "message": message}});
    let invalid = |message: &str| refuse(ErrorCode::INVALID_REQUEST, message.into());
    if line.len() > LONGEST_MESSAGE {
        let limit = text::size(LONGEST_MESSAGE as u64);
        return Err(invalid(&format!("the message is over the limit of {limit}")));
    }
    let unparsed = |cause: String| refuse(ErrorCode::PARSE_ERROR, cause);
    let json =
        text::without_bom(line, "the message").map_err(|error| unparsed(error.to_string()))?;
    if json.trim_ascii().is_empty() {
        return Ok(None);
    }
    let value: Value = serde_json::from_slice(json)
        .map_err(|cause| unparsed(format!("the message is not JSON: {cause}")))?;
    if value.is_array() {
        return Err(invalid("MCP has no batches: send each message on a line of its own"));
    }
    let has_id = value.get("id").is_some();
    match serde_json::from_value(value) {
        Ok(ClientJsonRpcMessage::Notification(_)) if has_id => {
            Err(invalid("an id must be a string or an integer"))
        }
        Ok(message) => Ok(Some(message)),
        Err(_) => {
            Err(invalid("the message is not a JSON-RPC 2.0 request, notification or response"))
        }
    }
}

/// The id of a message that may break off after it, so that the error reaches the right caller.
fn leading_id(line: &[u8]) -> Option<RequestId> {
    struct Finder<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
            while let Some(key) = map.next_key::<String>()? {
                match key.as_str() {
                    "id" => *self.0 = Some(map.next_value()?),
                    _ => _ = map.next_value::<IgnoredAny>()?,
                }
            }
            Ok(())
        }
    }

    let mut id = None;
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(Finder(&mut id));
    id
}
