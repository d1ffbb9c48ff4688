//! The rules that upstream leaves open.

/// Headings, and lines of `id | tag | statement`, then `| reason` if no case can observe it.
const TABLE: &str = include_str!("../rules.txt");

/// The id and the statement of each.
pub(crate) fn open_rules() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.lines().filter_map(|line| {
        let mut fields = line.split(" | ");
        let (id, tag, statement) = (fields.next()?, fields.next()?, fields.next()?);
        (tag == "open").then_some((id, statement))
    })
}
