//! Choosing cases.

use crate::Case;

/// Selects cases by a list of terms, with commas or spaces between. The default selects all.
///
/// A term is a part of a name (`::rc::`), where `*` stands for any text, a rule id (`POST-5`) or a
/// tier (`portable`, `pick`). A case is selected if it matches any plain term, or there is none,
/// and matches no term that starts with `!`.
///
/// ```
/// use urma_conformance::{Filter, cases};
///
/// let filter = Filter::new("TOK-1, !pick");
/// assert!(cases().iter().any(|case| filter.selects(case)));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Filter {
    wanted: Vec<String>,
    unwanted: Vec<String>,
}

impl Filter {
    /// The filter with these terms.
    pub fn new(terms: &str) -> Self {
        let mut filter = Self::default();
        for term in terms.to_lowercase().split([',', ' ']) {
            match term.strip_prefix('!') {
                Some(term) => filter.unwanted.push(term.to_owned()),
                None if term.is_empty() => {}
                None => filter.wanted.push(term.to_owned()),
            }
        }
        filter
    }

    /// Whether it selects this case.
    pub fn selects(&self, case: &Case) -> bool {
        let matches = |term: &String| match term.as_str() {
            "portable" | "pick" => term == case.tier().name(),
            _ => {
                case.rules().any(|rule| rule.eq_ignore_ascii_case(term))
                    || glob(&format!("*{term}*"), case.name())
            }
        };
        (self.wanted.is_empty() || self.wanted.iter().any(matches))
            && !self.unwanted.iter().any(matches)
    }
}

/// Whether all of `text` fits `pattern`, in which `*` stands for any text.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    text.strip_prefix(first)
        .and_then(|text| text.strip_suffix(last))
        .and_then(|text| {
            middle
                .split('*')
                .try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}
