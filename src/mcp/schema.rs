//! JSON Schemas of arguments and results, and reading arguments by them.

use std::sync::Arc;

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result, text};

/// With one type to a value and no references, because the APIs of some models take no more.
pub(super) fn of_arguments<T: JsonSchema>() -> JsonObject {
    generate::<T>(SchemaSettings::draft2020_12().with_transform(RecursiveTransform(without_null)))
}

pub(super) fn of_result<T: JsonSchema>() -> Arc<JsonObject> {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.insert("schema".into(), serde_json::json!({"type": "integer"}));
    }
    Arc::new(schema)
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> JsonObject {
    let settings = settings.with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    // Validators warn of formats such as `uint64`, which only Rust knows.
    let plain = RecursiveTransform(|schema: &mut Schema| _ = schema.remove("format"));
    let mut schema = settings.with_transform(plain).into_generator().into_root_schema_for::<T>();
    let mut object = std::mem::take(schema.ensure_object());
    object.retain(|key, _| key != "title" && key != "description");
    object.entry("properties").or_insert_with(|| JsonObject::new().into());
    object
}

fn without_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        schema.insert("type".into(), types.into_iter().find(|name| name != "null").into());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
}

/// Reads a call's arguments. An error names the argument at fault.
pub(super) fn parse<T: DeserializeOwned>(mut given: JsonObject, schema: &JsonObject) -> Result<T> {
    let properties = schema.get("properties").and_then(Value::as_object);
    given.retain(|_, value| !value.is_null());
    for (name, value) in &mut given {
        let Some(property) = properties.and_then(|properties| properties.get(name)) else {
            let known: Vec<_> = properties.into_iter().flatten().map(|(name, _)| &**name).collect();
            return Err(text::unknown_name("argument", &format!("{name:.40}"), &known));
        };
        let expected = property.get("type").and_then(Value::as_str).unwrap_or_default();
        *value = coerced(value.take(), expected).ok_or_else(|| {
            let expected = expected.replace("integer", "whole number, and not negative");
            let error = Error::invalid(format!("`{name}` must be of the type {expected}"));
            let meaning = property.get("description").and_then(Value::as_str);
            meaning.into_iter().fold(error, Error::with_help)
        })?;
    }
    serde_json::from_value(given.into())
        .map_err(|cause| Error::invalid(format!("{:.400}", cause.to_string())))
}

/// Models often put a number or a list in a string, or give one item where a list is due.
fn coerced(value: Value, expected: &str) -> Option<Value> {
    let fits = |value: &Value| match expected {
        "string" => value.is_string(),
        "integer" => value.is_u64(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        _ => true,
    };
    match value {
        _ if fits(&value) => Some(value),
        Value::String(text) => serde_json::from_str(&text)
            .ok()
            .filter(fits)
            .or_else(|| Some(Value::from(vec![text])).filter(fits)),
        Value::Number(number) => {
            let whole = number.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0);
            whole.map(|number| Value::from(number as u64)).filter(fits)
        }
        _ => None,
    }
}
