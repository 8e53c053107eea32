//! One line of a batch.

use std::time::Duration;

use serde_json::{Map, Value};

use crate::policy::units::parse_duration;
use crate::{Error, Payload, Result, text};

const KEYS: [&str; 7] = ["id", "language", "code", "argv", "args", "stdin", "timeout"];
const SHAPE: &str = r#"a job is one line like {"id": "a", "language": "python", "code": "print(1)"} or {"id": "b", "argv": ["ls"]}"#;

pub(crate) struct Job {
    pub payload: Payload,
    pub stdin: String,
    pub timeout: Option<Duration>,
}

/// The job's id, where the line has a usable one, and the job.
pub(crate) fn parse(line: &[u8]) -> (Option<Value>, Result<Job>) {
    let fields = serde_json::from_slice::<Map<String, Value>>(line).map_err(|cause| {
        if line.trim_ascii_start().starts_with(b"[") {
            return Error::invalid("this is a JSON array, and each job needs a line of its own")
                .with_help("`jq -c '.[]'` turns one into the other");
        }
        let cause = cause.to_string().replace(" at line 1 column", " at column");
        Error::invalid(format!("this is not a JSON object: {cause}")).with_help(SHAPE)
    });
    let id = fields
        .as_ref()
        .ok()
        .and_then(|fields| fields.get("id"))
        .filter(|id| id.is_string() || id.is_number());
    (id.cloned(), fields.and_then(job))
}

fn job(mut fields: Map<String, Value>) -> Result<Job> {
    // A misspelt `timeout`, or a `memory` that is ignored, would give a weaker run than was meant.
    if let Some(unknown) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(text::unknown_name("key", unknown, &KEYS));
    }
    if fields.get("id").is_some_and(|id| !id.is_string() && !id.is_number()) {
        return Err(Error::invalid("`id` must be a string or a number"));
    }
    let (language, code) =
        (take::<String>(&mut fields, "language")?, take::<String>(&mut fields, "code")?);
    let payload = match (language, code, take::<Vec<String>>(&mut fields, "argv")?.as_deref()) {
        (Some(language), Some(code), None) => Payload::snippet(language.parse()?, code),
        (None, None, Some([program, args @ ..])) => Payload::program(program).args(args),
        _ => {
            return Err(Error::invalid(
                "a job needs `language` and `code`, or else an `argv` that is not empty",
            )
            .with_help(SHAPE));
        }
    };
    let timeout = take::<Value>(&mut fields, "timeout")?.map(|value| match value {
        Value::String(text) => parse_duration(&text),
        seconds => parse_duration(&seconds.to_string()),
    });
    Ok(Job {
        payload: payload.args(take::<Vec<String>>(&mut fields, "args")?.unwrap_or_default()),
        stdin: take(&mut fields, "stdin")?.unwrap_or_default(),
        timeout: timeout.transpose().map_err(|error| error.at("`timeout`"))?,
    })
}

fn take<T: serde::de::DeserializeOwned>(
    fields: &mut Map<String, Value>,
    key: &str,
) -> Result<Option<T>> {
    serde_json::from_value(fields.remove(key).unwrap_or_default())
        .map_err(|cause| Error::invalid(format!("`{key}`: {cause}")).with_help(SHAPE))
}
