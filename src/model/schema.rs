//! What each kind of value in a settings file may be, as JSON Schema.
//!
//! A schema never refuses what the parser accepts. It is looser where a pattern cannot say as much.
//! A field names one of the marker types with `#[schemars(with = "...")]`.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{DetachKey, Kind, LostTerminal, Name, Probe, Restart, Topic, text, units};

pub const NAME: &str = "^[A-Za-z0-9_-]{1,64}$";

/// The titles by which a default is known to be a number of seconds, or of bytes.
const TIME: &str = "A length of time";
const SIZE: &str = "A size";

/// The title by which a kind is known. The model cannot suggest any, since it does not know which are built in.
pub const KIND: &str = "A kind of agent";

/// The schema of a whole file.
pub fn of<T: JsonSchema>() -> Schema {
    // The newest draft that editors of TOML know.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(for_people)).into_generator().into_root_schema_for::<T>()
}

/// The keys that a table may have.
pub fn keys<T: JsonSchema>() -> Vec<String> {
    let schema = T::json_schema(&mut SchemaGenerator::default());
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}

/// Unwraps a description, and spells a default as a person would write it.
fn for_people(schema: &mut Schema) {
    // Such as `uint32`, which JSON Schema does not define.
    schema.remove("format");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = text::one_line(description);
    }
    let title = schema.get("title").and_then(Value::as_str).map(String::from);
    let Some(default) = schema.get_mut("default") else { return };
    match (title.as_deref(), default.as_u64()) {
        _ if default.is_null() => *default = "off".into(),
        (Some(TIME), Some(seconds)) => *default = units::show_length(Duration::from_secs(seconds)).into(),
        (Some(SIZE), Some(bytes)) if bytes.is_multiple_of(1 << 20) => {
            *default = format!("{}MiB", bytes >> 20).into()
        }
        _ => {}
    }
}

/// Gives each type the schema that follows it.
macro_rules! schemas {
    ($($type:ty => $schema:tt)+) => {$(
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )+};
}
pub(crate) use schemas;

/// What [`units::length`] and [`units::optional`] read.
pub struct Length;
/// What [`units::limit`] reads.
pub struct Limit;
/// What [`units::period`] reads.
pub struct Period;
/// What [`units::count`] reads.
pub struct Count;
/// What [`units::bytes`] reads.
pub struct Bytes;
/// What [`units::tokens`] reads.
pub struct Tokens;
/// What [`units::dollars`] reads.
pub struct Dollars;
/// What [`units::time_of_day`] reads.
pub struct TimeOfDay;

schemas! {
    Length => {"title": TIME, "anyOf": [{"type": "number", "minimum": 0}, written_length(), off()]}
    Limit => {"title": TIME, "anyOf": [{"type": "number", "exclusiveMinimum": 0}, written_length(), off()]}
    Period => {"title": TIME, "anyOf": [{"type": "number", "minimum": 0.01}, written_length()]}
    Count => {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "string", "pattern": r"^\+?[0-9]+$"}, off()]}
    Bytes => {"title": SIZE, "anyOf": [
        {"type": "number", "minimum": 1024},
        {"type": "string", "pattern": r"^\+?[0-9.]+\s*[A-Za-z]*$", "examples": ["512MiB", "4GiB"]},
        off(),
    ]}
    Tokens => {"anyOf": [
        {"type": "number", "minimum": 1},
        {"type": "string", "pattern": r"^\s*\+?[0-9.,_]", "examples": ["500k", "2M"]},
        off(),
    ]}
    Dollars => {"anyOf": [
        {"type": "number", "exclusiveMinimum": 0},
        {"type": "string", "pattern": r"^\s*\$*\+?[0-9.]", "examples": ["$2.50"]},
        off(),
    ]}
    TimeOfDay => {"anyOf": [{"type": "string", "pattern": r"^\s*[0-9]{1,2}:[0-9]", "examples": ["07:00"]}, off()]}

    Name => {"type": "string", "pattern": NAME}
    Kind => {"title": KIND, "type": "string", "pattern": NAME}
    Restart => {"enum": Restart::ALL}
    LostTerminal => {"enum": LostTerminal::ALL}
    Topic => {"enum": Topic::ALL}
    Probe => {"anyOf": [
        {
            "type": "string",
            "pattern": r"^(off|redraw|watchdog):?$|^exec:\s*\S|^https?://.|^tcp:.+:\+?[0-9]+$",
            "examples":
                ["off", "redraw", "watchdog", "exec:./healthy", "http://127.0.0.1:8000/", "tcp:127.0.0.1:8000"],
        },
        {"const": false},
    ]}
    DetachKey => {"anyOf": [
        {"type": "string", "pattern": r"^[Cc][Tt][Rr][Ll][-+][A-HKLN-Za-hkln-z\\\]^_]$", "examples": ["ctrl-]"]},
        off(),
    ]}
}

fn written_length() -> Value {
    json!({"type": "string", "pattern": r"^\s*\+?([0-9.]|[Pp][Tt]?[0-9])", "examples": ["90s", "1h30m"]})
}

fn off() -> Value {
    json!({"anyOf": [{"const": false}, {"type": "string", "pattern": "^[Oo][Ff][Ff]$", "examples": ["off"]}]})
}

/// A list, or one item by itself.
pub struct OneOrMany<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Vec<T>>(), generator.subschema_for::<T>()]})
    }
}
