//! JSON values that know their key and their line, for errors to name.

use std::fmt;

use jsonc_parser::ParseOptions;
use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use urma_provider_api::{Error, Result};

/// Parses a file, and hands its one value to `read`. Comments and trailing commas are allowed.
pub(super) fn parse<T>(file: &str, read: impl FnOnce(&Node<'_>) -> Result<T>) -> Result<T> {
    let not_json = |why: &dyn fmt::Display| {
        Error::invalid(format!(
            "this is not JSON: {why}; start from what `urma devices --json` prints"
        ))
    };
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(file, &Default::default(), &options);
    let value = parsed.map_err(|error| not_json(&error))?.value;
    let value = &value.ok_or_else(|| not_json(&"it is empty"))?;
    read(&Node {
        file,
        value,
        offset: value.start(),
        path: String::new(),
    })
}

pub(super) struct Node<'a> {
    file: &'a str,
    value: &'a Value<'a>,
    /// Where in the file its key starts, or itself if it has none.
    offset: usize,
    /// Such as `devices[0].limits`.
    path: String,
}

impl<'a> Node<'a> {
    fn text(&self) -> &'a str {
        self.value.text(self.file)
    }

    /// `complaint` goes on from the key, as in "must be a list".
    pub(super) fn error(&self, complaint: impl fmt::Display) -> Error {
        let line = 1 + self.file[..self.offset].matches('\n').count();
        Error::invalid(match self.path.as_str() {
            "" => format!("line {line}: the file {complaint}"),
            path => format!("line {line}: `{path:.200}` {complaint}"),
        })
    }

    /// The complaint that it is not what is `wanted`.
    pub(super) fn is_not(&self, wanted: impl fmt::Display) -> Error {
        let found = match self.value {
            Value::Object(_) => "an object",
            Value::Array(_) => "a list",
            _ => self.text(),
        };
        self.error(format_args!("is {found:.80}, and must be {wanted}"))
    }

    fn child(&self, value: &'a Value<'a>, offset: usize, path: String) -> Self {
        Self {
            file: self.file,
            value,
            offset,
            path,
        }
    }

    pub(super) fn string(&self) -> Result<&'a str> {
        let string = self.value.as_string_lit().map(|string| string.value.trim());
        string.ok_or_else(|| self.is_not("text in quotes"))
    }

    pub(super) fn number<T: TryFrom<u64>>(&self) -> Result<T> {
        let Ok(number) = self.text().parse::<u64>() else {
            return Err(self.is_not("a whole number from 0, in digits and without quotes"));
        };
        let bits = 8 * size_of::<T>();
        T::try_from(number).map_err(|_| self.is_not(format_args!("a number of {bits} bits")))
    }

    /// The choice that has this name, in any case.
    pub(super) fn one_of<T>(&self, choices: impl Iterator<Item = (String, T)>) -> Result<T> {
        let word = self.string().unwrap_or(self.text());
        let mut names = Vec::new();
        for (name, choice) in choices {
            if name.eq_ignore_ascii_case(word) {
                return Ok(choice);
            }
            names.push(name);
        }
        Err(self.is_not(format_args!("one of {}", names.join(", "))))
    }

    pub(super) fn list(&self, max: usize) -> Result<Vec<Self>> {
        let items = &self
            .value
            .as_array()
            .ok_or_else(|| self.is_not("a list"))?
            .elements;
        if items.len() > max {
            let count = items.len();
            return Err(self.error(format_args!("has {count} entries, and may have {max}")));
        }
        let child =
            |(index, item)| self.child(item, Value::start(item), format!("{}[{index}]", self.path));
        Ok(items.iter().enumerate().map(child).collect())
    }

    /// Refuses a key that is not `known`, since a misspelt limit would not be enforced.
    pub(super) fn object(&self, known: &[&'static str]) -> Result<Object<'a>> {
        let given = self
            .value
            .as_object()
            .ok_or_else(|| self.is_not("an object"))?;
        let mut object = Object(Vec::new());
        for property in &given.properties {
            let key = property.name.as_str();
            let dot = if self.path.is_empty() { "" } else { "." };
            let node = self.child(
                &property.value,
                property.start(),
                format!("{}{dot}{key}", self.path),
            );
            let is_meant = |known: &&&str| known.eq_ignore_ascii_case(key.trim());
            let Some(&key) = known.iter().find(is_meant) else {
                return Err(node.error(format_args!("is no key; there are {}", known.join(", "))));
            };
            if object.get(key).is_some() {
                return Err(node.error("is given twice"));
            }
            object.0.push((key, node));
        }
        Ok(object)
    }
}

pub(super) struct Object<'a>(Vec<(&'static str, Node<'a>)>);

impl<'a> Object<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&Node<'a>> {
        let (_, node) = self.0.iter().find(|(known, _)| *known == key)?;
        Some(node)
    }

    /// Replaces `field` if the key is there.
    pub(super) fn read<T>(
        &self,
        key: &str,
        field: &mut T,
        parse: impl FnOnce(&Node<'a>) -> Result<T>,
    ) -> Result<()> {
        if let Some(node) = self.get(key) {
            *field = parse(node)?;
        }
        Ok(())
    }
}
