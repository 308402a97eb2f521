//! A TOML file whose every mistake is reported with its line.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::Layer;
use crate::model::{schema, text};
use crate::state::text_file;

pub struct Document {
    pub path: PathBuf,
    text: String,
    root: Value,
}

/// A value in a document, which knows where it is.
#[derive(Clone)]
pub struct Node<'a> {
    document: &'a Document,
    path: Vec<Step<'a>>,
    pub value: &'a Value,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl Document {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = text_file::read(path)? else { return Ok(None) };
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let (line, cause) = text_file::syntax_mistake(&text, &error);
            anyhow!("{}, line {line}: {cause}", path.display())
        })?;
        Ok(Some(Self { path: path.into(), root: to_json(table.into()), text }))
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, path: Vec::new(), value: &self.root }
    }

    fn line_of(&self, path: &[Step]) -> usize {
        let Ok(root) = DeTable::parse(&self.text) else { return 1 };
        let root = DeValue::Table(root.into_inner());
        let mut value = &root;
        let mut offset = 0;
        for step in path {
            let found = match *step {
                Step::Key(key) => (value.as_table())
                    .and_then(|table| table.iter().find(|(held, _)| held.get_ref() == key))
                    .map(|(key, value)| (value.get_ref(), key.span().start)),
                Step::Index(index) => value.get(index).map(|item| (item.get_ref(), item.span().start)),
            };
            let Some((child, start)) = found else { break };
            value = child;
            offset = start;
        }
        text_file::line_at(&self.text, offset)
    }
}

/// Converts TOML to JSON. `inf` and `nan` become text, because `null` would mean `off`.
pub fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::String(text) => text.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Float(_) => value.to_string().into(),
        toml::Value::Datetime(time) => time.to_string().into(),
    }
}

impl<'a> Node<'a> {
    pub fn key(&self) -> &'a str {
        let key = |step: &Step<'a>| if let Step::Key(key) = step { Some(*key) } else { None };
        self.path.iter().rev().find_map(key).unwrap_or_default()
    }

    pub fn error(&self, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}, line {}: {message}", self.document.path.display(), self.document.line_of(&self.path))
    }

    pub fn unknown<'k>(&self, known: impl IntoIterator<Item = &'k str>) -> anyhow::Error {
        self.error(text::unknown_key(self.key(), known))
    }

    /// The error for a key that the table `T` does not have.
    pub fn unknown_in<T: JsonSchema>(&self) -> anyhow::Error {
        self.unknown(schema::keys::<T>().iter().map(String::as_str))
    }

    pub fn children(&self) -> Result<Vec<Self>> {
        let table: &Map<_, _> =
            self.value.as_object().ok_or_else(|| self.error(format!("`{}` must be a table", self.key())))?;
        Ok(table.iter().map(|(key, value)| self.below(Step::Key(key), value)).collect())
    }

    /// `None` unless the value is an array.
    pub fn items(&self) -> Option<Vec<Self>> {
        let items = self.value.as_array()?.iter().enumerate();
        Some(items.map(|(index, value)| self.below(Step::Index(index), value)).collect())
    }

    fn below(&self, step: Step<'a>, value: &'a Value) -> Self {
        Self { path: [&self.path[..], &[step]].concat(), value, ..*self }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_with(T::deserialize)
    }

    pub fn parse_with<T>(&self, read: impl FnOnce(&'a Value) -> serde_json::Result<T>) -> Result<T> {
        read(self.value)
            .map_err(|error| self.error(format!("`{}`: {}", self.key(), text::in_plain_words(&error))))
    }

    pub fn add_to(&self, layer: &mut Layer) -> Result<()> {
        layer.add(self.key(), self.value.clone()).map_err(|error| self.error(error))
    }

    /// Reads a table that holds only agent settings.
    pub fn layer(&self) -> Result<Layer> {
        let mut layer = Layer::default();
        self.children()?.iter().try_for_each(|child| child.add_to(&mut layer))?;
        Ok(layer)
    }
}
