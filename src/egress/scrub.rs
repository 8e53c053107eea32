//! Masks secrets in a response: its status line, its headers and its body, compressed or not.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use hyper::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue, RANGE, TRANSFER_ENCODING,
};
use hyper::{HeaderMap, Response, StatusCode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::CHUNK;
use super::exchange::{Body, boxed};
use super::host::Target;
use super::refusal::Refusal;
use crate::redact::Redactor;

const MOST_CODINGS: usize = 3;
/// The most that RFC 9659 lets a response ask for.
const LARGEST_ZSTD_WINDOW: u64 = 8 << 20;
/// After this much silence, an upgraded connection gets what was held back: it may be a prompt.
const QUIET: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// Asks only for what can be decoded as it arrives. A part of a compressed body cannot.
pub(super) fn limit_codings(request: &mut HeaderMap) {
    let accepted = request.get(ACCEPT_ENCODING).and_then(|list| list.to_str().ok());
    let is_gzip =
        accepted.is_some_and(|list| list.contains("gzip")) && !request.contains_key(RANGE);
    request.insert(
        ACCEPT_ENCODING,
        HeaderValue::from_static(if is_gzip { "gzip" } else { "identity" }),
    );
    request.remove("sec-websocket-extensions");
}

/// A compressed body reaches the run decoded. Trailers are dropped.
pub(super) fn response(
    response: Response<Body>,
    scrubber: &Redactor,
    target: &Target,
) -> Result<Response<Body>, Refusal> {
    let (mut head, mut body) = response.into_parts();
    // The reason phrase is among these.
    head.extensions.clear();
    if !body.is_end_stream() {
        let codings = codings(&head.headers).ok_or_else(|| {
            let reason = "its response is in an encoding that cannot be scrubbed of credentials";
            Refusal::denied(StatusCode::BAD_GATEWAY, target, reason)
        })?;
        if !codings.is_empty() {
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
            body = decoded(body, codings);
        }
        body = masked(body, scrubber);
    }
    for (name, value) in &std::mem::take(&mut head.headers) {
        let value = HeaderValue::from_bytes(&scrubber.redact(value.as_bytes()));
        if let (Ok(value), true) =
            (value, scrubber.redact(name.as_ref()) == name.as_str().as_bytes())
        {
            head.headers.append(name, value);
        }
    }
    Ok(Response::from_parts(head, body))
}

/// Copies the server's side of an upgraded connection, such as a WebSocket.
pub(super) async fn relay(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    scrubber: &Redactor,
) -> io::Result<()> {
    let (mut redacting, mut chunk, mut is_holding) = (scrubber.stream(), vec![0; CHUNK], false);
    loop {
        let mut clean = Vec::new();
        let read = tokio::select! {
            biased;
            read = server.read(&mut chunk) => Some(read?),
            () = tokio::time::sleep(QUIET), if is_holding => None,
        };
        match read {
            Some(length @ 1..) => redacting.push(&chunk[..length], &mut clean),
            _ => redacting.finish(&mut clean),
        }
        is_holding = read.is_some();
        client.write_all(&clean).await?;
        client.flush().await?;
        if read == Some(0) {
            return client.shutdown().await;
        }
    }
}

/// In the order in which they were applied.
fn codings(headers: &HeaderMap) -> Option<Vec<Coding>> {
    let mut codings = Vec::new();
    for list in headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING)) {
        for name in list.to_str().ok()?.to_ascii_lowercase().split(',') {
            codings.push(match name.trim() {
                // S3 repeats the last of these from an object's upload.
                "" | "identity" | "chunked" | "aws-chunked" => continue,
                "gzip" | "x-gzip" => Coding::Gzip,
                "deflate" => Coding::Deflate,
                "br" => Coding::Brotli,
                "zstd" => Coding::Zstd,
                _ => return None,
            });
        }
    }
    (codings.len() <= MOST_CODINGS).then_some(codings)
}

fn masked(body: Body, scrubber: &Redactor) -> Body {
    let frames = stream::try_unfold(Some((body, scrubber.stream())), |state| async {
        let Some((mut body, mut redacting)) = state else { return Ok(None) };
        let mut clean = Vec::new();
        let frame = body.frame().await.transpose()?;
        let goes_on = frame.is_some();
        match frame {
            Some(frame) => redacting.push(&frame.into_data().unwrap_or_default(), &mut clean),
            None => redacting.finish(&mut clean),
        }
        io::Result::Ok(Some((
            Frame::data(Bytes::from(clean)),
            goes_on.then_some((body, redacting)),
        )))
    });
    boxed(StreamBody::new(frames))
}

/// The decoders pull their input, so they get a thread. The channel keeps it a chunk ahead of the
/// client, however far the body expands.
fn decoded(body: Body, codings: Vec<Coding>) -> Body {
    let (sender, mut receiver) = mpsc::channel(1);
    let (feeder, fed) = mpsc::channel(1);
    tokio::spawn(feed(body, feeder));
    tokio::task::spawn_blocking(move || {
        let source = Fed { chunks: fed, current: Bytes::new() };
        if let Err(fault) =
            decode(source, &codings, |chunk| sender.blocking_send(Ok(chunk)).is_ok())
        {
            _ = sender.blocking_send(Err(fault));
        }
    });
    let frames = stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|chunk| chunk.map(|chunk| chunk.map(Frame::data)))
    });
    boxed(StreamBody::new(frames))
}

/// Runs as a task, so that the decoder's thread ends with the runtime.
async fn feed(mut body: Body, feeder: mpsc::Sender<io::Result<Bytes>>) {
    while let Some(frame) = body.frame().await {
        let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
        if feeder.send(chunk).await.is_err() {
            break;
        }
    }
}

fn decode(source: Fed, codings: &[Coding], mut send: impl FnMut(Bytes) -> bool) -> io::Result<()> {
    let mut reader: Box<dyn Read> = Box::new(source);
    for coding in codings.iter().rev() {
        let mut input = BufReader::with_capacity(CHUNK, reader);
        let Some(&first) = input.fill_buf()?.first() else { return Ok(()) };
        reader = match coding {
            Coding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            // Some servers leave out zlib's header.
            Coding::Deflate if first & 0x0F != 8 => {
                Box::new(flate2::bufread::DeflateDecoder::new(input))
            }
            Coding::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Coding::Brotli => Box::new(brotli_decompressor::Decompressor::new(input, CHUNK)),
            Coding::Zstd => Box::new(ZstdFrames { idle: Some(input), frame: None }),
        };
    }
    let mut chunk = vec![0; CHUNK];
    loop {
        let length = reader.read(&mut chunk)?;
        if length == 0 || !send(Bytes::copy_from_slice(&chunk[..length])) {
            return Ok(());
        }
    }
}

struct Fed {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    current: Bytes,
}

impl Read for Fed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.current = chunk?;
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// The library decodes one frame, and a body may be several.
struct ZstdFrames<R: BufRead> {
    idle: Option<R>,
    frame: Option<ruzstd::decoding::StreamingDecoder<R, ruzstd::decoding::FrameDecoder>>,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(mut input) = self.idle.take()
                && !input.fill_buf()?.is_empty()
            {
                let frame = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(
                    input,
                    LARGEST_ZSTD_WINDOW,
                );
                self.frame = Some(frame.map_err(io::Error::other)?);
            }
            let Some(frame) = &mut self.frame else { return Ok(0) };
            match frame.read(buffer)? {
                0 if !buffer.is_empty() => self.idle = self.frame.take().map(|it| it.into_inner()),
                length => return Ok(length),
            }
        }
    }
}
