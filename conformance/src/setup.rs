//! What a process of a run runs on.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use crate::codec::travels_as;

/// Facts by name, such as `device` or `limit.max_jfc`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Setup(BTreeMap<String, String>);

travels_as! {
    Setup: Vec<(String, String)> =
        |it| it.0.clone().into_iter().collect(), |it| Some(Self(it.into_iter().collect()));
}

impl Setup {
    pub(crate) const LIMIT: &str = "limit.";

    pub(crate) fn set(&mut self, name: &str, value: impl Display) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    /// Adds each field of a struct as a limit. This goes by its `Debug` form, so that it misses no
    /// field that the struct gains.
    pub(crate) fn set_limits(&mut self, limits: &impl Debug) {
        let text = format!("{limits:#?}");
        let mut fields = Vec::<String>::new();
        for line in text.lines().filter_map(|line| line.strip_prefix("    ")) {
            match fields.last_mut() {
                Some(field) if !line.starts_with(char::is_alphabetic) => *field += line.trim(),
                _ => fields.push(line.to_owned()),
            }
        }
        for (name, value) in fields.iter().filter_map(|field| field.split_once(": ")) {
            let value = value.trim_end_matches(',').replace(",)", ")");
            self.set(&format!("{}{name}", Self::LIMIT), value);
        }
    }

    pub(crate) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(crate) fn facts(&self) -> &BTreeMap<String, String> {
        &self.0
    }
}
